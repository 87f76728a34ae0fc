#include <stepwell/plugin/cuda.cuh>

#include "cross_entropy.hpp"

namespace stepwell::dense {
namespace {

constexpr int kThreads = 256;

// Bound by latency for few classes. A warp takes a row; the last block averages their losses.
template <class Stored>
__global__ void __launch_bounds__(kThreads)
    cross_entropy_kernel(CrossEntropy job, uint32_t* arrivals) {
  await_previous_kernel();
  const int64_t row = global_thread() / kWarp;
  if (row < job.rows) job.do_row<Stored>(row, WarpTeam{});
  __syncthreads();
  if (is_last_to_arrive(arrivals, gridDim.x)) job.average(BlockTeam<kThreads>{});
}

}  // namespace

Task plan_on_cuda(const Context& context, const CrossEntropy& job, DType dtype) {
  return visit_stored<float>(dtype, [&]<class Stored>(Stored) {
    return launcher(cross_entropy_kernel<Stored>, ceil_div(job.rows * kWarp, kThreads), kThreads,
                    job, context.allocate<uint32_t>(1));
  });
}

}  // namespace stepwell::dense
