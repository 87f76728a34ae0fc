#include <stepwell/plugin/packet.cuh>

#include "fills.hpp"
#include "neighbours.hpp"
#include "sum_tree.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 128;
constexpr int kBlocksPerMultiprocessor = 32;  // Each block pays once to take the call's number.

// Pieces at a time.
template <class Fill>
constexpr int kPerThread = ByPackets<Fill> ? 8 : 1;

// Bound by Philox's arithmetic if it is large, and by latency if it is a batch.
template <class Fill>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(const __grid_constant__ Fill fill, DeviceRandom random, const sw_step* step) {
  await_previous_kernel();
  if (step->halted) return;
  const Generator generator = random.begin_call(fill.advance());
  constexpr int kSize = kPerThread<Fill>;
  for (int64_t at = global_thread() * kSize; at < fill.count;
       at += int64_t{gridDim.x} * blockDim.x * kSize) {
    if constexpr (ByPackets<Fill>) {
      fill(GpuPacket<kSize>{at, static_cast<int>(min(int64_t{kSize}, fill.count - at))}, generator);
    } else {
      fill(at, generator);
    }
  }
}

}  // namespace

template <class Fill>
Task plan_fill_on_cuda(const Context& context, const Fill& fill) {
  // A batch is spread a warp to a multiprocessor, as one has only so many scattered reads a cycle.
  const int64_t busy = ceil_div(fill.count, kPerThread<Fill>);
  const int threads = busy <= kWarp * context.multiprocessors() ? kWarp : kThreads;
  const int64_t blocks = std::clamp<int64_t>(ceil_div(busy, threads), 1,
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

#define SW_INSTANTIATE(Stored, kind) \
  template Task plan_fill_on_cuda(const Context&, const RandomValues<Stored, Distribution::kind>&);
#define SW_INSTANTIATE_FLOATS(kind) \
  SW_INSTANTIATE(float, kind) SW_INSTANTIATE(Float16, kind) SW_INSTANTIATE(BFloat16, kind)
SW_INSTANTIATE_FLOATS(uniform)
SW_INSTANTIATE_FLOATS(normal)
SW_INSTANTIATE_FLOATS(dropout)
SW_INSTANTIATE(uint8_t, dropout)

}  // namespace stepwell::sampling
