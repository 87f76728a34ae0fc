#include <stepwell/plugin/cuda.cuh>

#include "cross_entropy.hpp"

namespace stepwell::dense {
namespace {

constexpr int kBatch = 4;

// Some neighbours in a warp. They may be at another row than the rest of it, or at none.
template <int kLanes>
struct LaneTeam {
  static constexpr int kSize = kLanes;
  __device__ static int rank() { return threadIdx.x % kLanes; }
  template <class Merge>
  __device__ static float merge(float value, Merge merge) {
    const unsigned members = kAllLanes >> (kWarp - kLanes) << (threadIdx.x % kWarp - rank());
#pragma unroll
    for (int mask = 1; mask < kLanes; mask *= 2)
      value = merge(value, __shfl_xor_sync(members, value, mask));
    return value;
  }
};

// Bound by its loads: a team reads a row three times, the last two from the cache. The last block
// averages the losses.
template <class Stored, class Team, int kThreads>
__global__ void __launch_bounds__(kThreads)
    cross_entropy_kernel(const __grid_constant__ CrossEntropy job, uint32_t* arrivals) {
  await_previous_kernel();
  double sum = 0;
  for (int64_t row = global_thread() / Team::kSize; row < job.rows;
       row += gridDim.x * (kThreads / Team::kSize)) {
    sum += job.do_row<Stored, kBatch>(Team{}, row);
  }
  __syncwarp();
  sum = BlockTeam<kThreads>::merge(sum);
  if (threadIdx.x == 0) job.partial_losses[blockIdx.x] = sum;
  if (is_last_to_arrive(arrivals, gridDim.x)) job.average(BlockTeam<kThreads>{}, gridDim.x);
}

template <class Stored, class Team>
Task launch(const Context& context, const CrossEntropy& job) {
  constexpr int kThreads = greater(Team::kSize, 256);
  constexpr int64_t kThreadsPerMultiprocessor = 8192;
  const int64_t blocks = lesser(ceil_div(job.rows * Team::kSize, kThreads),
                                kThreadsPerMultiprocessor / kThreads * context.multiprocessors());
  return launcher(cross_entropy_kernel<Stored, Team, kThreads>, blocks, kThreads, job,
                  context.allocate<uint32_t>(1));
}

}  // namespace

Task plan_on_cuda(const Context& context, const CrossEntropy& job, DType dtype) {
  // Few rows get larger teams, so that the chip has enough to do.
  constexpr int64_t kBusyThreads = 256;
  const bool are_few = job.rows * kWarp < kBusyThreads * context.multiprocessors();
  return visit_stored<float>(dtype, [&]<class Stored>(Stored) {
    if (job.classes <= (are_few ? 8 : 64)) return launch<Stored, LaneTeam<4>>(context, job);
    if (job.classes <= (are_few ? 256 : 2048)) return launch<Stored, WarpTeam>(context, job);
    if (job.classes <= (are_few ? 4096 : 32768))
      return launch<Stored, BlockTeam<256>>(context, job);
    return launch<Stored, BlockTeam<1024>>(context, job);
  });
}

}  // namespace stepwell::dense
