#include <cuda_pipeline_primitives.h>

#include <stepwell/plugin/packet.cuh>
#include <utility>

#include "cross_entropy.hpp"

namespace stepwell::dense {
namespace {

constexpr int kBatch = 4;

// The whole block copies a run, in vectors if both ends of the copy are aligned alike.
template <class Stored, class CopyVector>
__device__ void copy_run(Stored* to, const Stored* from, int count, const CopyVector& copy_vector) {
  constexpr int kSize = kVectorBytes / sizeof(Stored);
  const int head = to_alignment(to) == to_alignment(from) ? min(count, to_alignment(to)) : count;
  const int body = (count - head) / kSize * kSize;
#pragma unroll 2
  for (int at = head + threadIdx.x * kSize; at < head + body; at += blockDim.x * kSize)
    copy_vector(reinterpret_cast<uint4*>(to + at), reinterpret_cast<const uint4*>(from + at));
#pragma unroll 1
  for (int i = threadIdx.x; i < count - body; i += blockDim.x)
    to[i < head ? i : i + body] = from[i < head ? i : i + body];
}

// Takes a block's rows, one for each team, to shared memory and back.
template <class Stored, class Team>
__device__ float do_staged_rows(const CrossEntropy& job, int64_t first_row) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  const int rows = min(int64_t{blockDim.x / Team::kSize}, job.rows - first_row);
  const int own = threadIdx.x / Team::kSize;
  const auto* logits = global(static_cast<const Stored*>(job.logits)) + first_row * job.classes;
  auto* tile =
      reinterpret_cast<Stored*>(shared + reinterpret_cast<uintptr_t>(logits) % kVectorBytes);
  const auto target = own < rows ? job.target(first_row + own) : CrossEntropy::Target{};
  copy_run(tile, logits, rows * job.classes,
           [](uint4* to, const uint4* from) { __pipeline_memcpy_async(to, from, kVectorBytes); });
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  Stored* row = tile + own * job.classes;
  const float loss = own < rows ? job.do_row<kBatch>(Team{}, first_row + own, target, row, row) : 0;
  __syncthreads();
  copy_run(global(static_cast<Stored*>(job.gradient)) + first_row * job.classes, tile,
           rows * job.classes, [](uint4* to, const uint4* from) { *to = *from; });
  __syncthreads();
  return loss;
}

template <class Team>
constexpr int kThreadsFor = greater(Team::kSize, 128);

// A team reads its row three times. Staged, it is bound by memory; rows too long for that are read
// from the cache if it holds them. The last block averages the losses.
template <class Stored, class Team, bool kStaged>
__global__ void __launch_bounds__(kThreadsFor<Team>)
    cross_entropy_kernel(const __grid_constant__ CrossEntropy job, uint32_t* arrivals) {
  using Block = BlockTeam<kThreadsFor<Team>>;
  constexpr int64_t kTeams = Block::kSize / Team::kSize;
  await_previous_kernel();
  double sum = 0;
  for (int64_t row = blockIdx.x * kTeams; row < job.rows; row += gridDim.x * kTeams) {
    if constexpr (kStaged) {
      sum += do_staged_rows<Stored, Team>(job, row);
    } else {
      sum += job.do_row<Stored, 2 * kBatch>(Team{}, row);
    }
  }
  sum = Block::merge(sum);
  if (threadIdx.x == 0) job.partial_losses[blockIdx.x] = sum;
  if (is_last_to_arrive(arrivals, gridDim.x)) job.average(Block{}, gridDim.x);
}

template <class Stored, class Team, bool kStaged = true>
Task launch(const Context& context, const CrossEntropy& job) {
  constexpr int kThreads = kThreadsFor<Team>;
  constexpr int64_t kTeams = kThreads / Team::kSize;
  constexpr int64_t kThreadsPerMultiprocessor = 8192;
  const auto kernel = cross_entropy_kernel<Stored, Team, kStaged>;
  const size_t bytes = kStaged ? kTeams * job.classes * sizeof(Stored) + kVectorBytes : 0;
  if (std::cmp_greater(bytes, open_shared_memory(context, kernel)))
    return launch<Stored, BlockTeam<1024>, false>(context, job);
  const int64_t blocks = lesser(ceil_div(job.rows, kTeams),
                                kThreadsPerMultiprocessor / kThreads * context.multiprocessors());
  return launcher(kernel, Grid{blocks, kThreads, bytes}, job, context.allocate<uint32_t>(1));
}

}  // namespace

Task plan_on_cuda(const Context& context, const CrossEntropy& job, DType dtype) {
  // The smallest team with up to `most` logits for each member. Few rows get larger teams, so that
  // the chip has enough to do.
  const auto suits = [&](int64_t team, int most) {
    constexpr int64_t kBusyThreads = 512;
    const bool is_busy = job.rows * team >= kBusyThreads * context.multiprocessors();
    return job.classes < team * (is_busy ? most : 2 * kBatch);
  };
  return visit_stored<float>(dtype, [&]<class Stored>(Stored) {
    // Neighbouring small teams meet in the same banks, and more so the longer their rows.
    if (suits(1, 16)) return launch<Stored, LaneTeam<1>>(context, job);
    if (suits(4, 16)) return launch<Stored, LaneTeam<4>>(context, job);
    if (suits(8, 32)) return launch<Stored, LaneTeam<8>>(context, job);
    if (suits(kWarp, 48)) return launch<Stored, LaneTeam<kWarp>>(context, job);
    if (suits(128, 48)) return launch<Stored, BlockTeam<128>>(context, job);
    if (suits(512, 48)) return launch<Stored, BlockTeam<512>>(context, job);
    return launch<Stored, BlockTeam<1024>>(context, job);
  });
}

}  // namespace stepwell::dense
