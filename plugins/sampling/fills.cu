#include <stepwell/plugin/cuda.cuh>

#include "fills.hpp"
#include "neighbours.hpp"
#include "sum_tree.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 128;
constexpr int kBlocksPerMultiprocessor = 32;  // Each block pays once to take the call's number.

// Bound by Philox's arithmetic if it is large, and by latency if it is a batch.
template <class Fill>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(const __grid_constant__ Fill fill, DeviceRandom random, const sw_step* step) {
  await_previous_kernel();
  if (step->halted) return;
  const Generator generator = random.begin_call(fill.advance());
  for (int64_t at = global_thread(); at < fill.count; at += int64_t{gridDim.x} * blockDim.x)
    fill(at, generator);
}

}  // namespace

template <class Fill>
Task plan_fill_on_cuda(const Context& context, const Fill& fill) {
  // A batch is spread a warp to a multiprocessor, as one has only so many scattered reads a cycle.
  const int threads = fill.count <= kWarp * context.multiprocessors() ? kWarp : kThreads;
  const int64_t blocks = std::clamp<int64_t>(ceil_div(fill.count, threads), 1,
                                             kBlocksPerMultiprocessor * context.multiprocessors());
  return launcher(fill_kernel<Fill>, blocks, threads, fill, DeviceRandom(context, context.random()),
                  context.step());
}

template Task plan_fill_on_cuda(const Context&, const UniformIndices&);
template Task plan_fill_on_cuda(const Context&, const BalancedIndices&);
template Task plan_fill_on_cuda(const Context&, const ShuffledIndices&);
template Task plan_fill_on_cuda(const Context&, const PreparedDraw&);
template Task plan_fill_on_cuda(const Context&, const UniformNeighbours&);
template Task plan_fill_on_cuda(const Context&, const WeightedNeighbours&);
template Task plan_fill_on_cuda(const Context&, const RandomValues<float>&);
template Task plan_fill_on_cuda(const Context&, const RandomValues<Float16>&);
template Task plan_fill_on_cuda(const Context&, const RandomValues<BFloat16>&);
template Task plan_fill_on_cuda(const Context&, const RandomValues<uint8_t>&);

}  // namespace stepwell::sampling
