#include <stepwell/plugin/packet.cuh>

#include "fills.hpp"
#include "neighbours.hpp"
#include "sum_tree.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 128;
constexpr int kBlocksPerMultiprocessor = 32;  // Each block pays once to take the call's number.

// Pieces at a time. A packet is at most one vector, so that a warp's store has no gaps.
template <class Fill>
constexpr int kPerThread = 1;
template <ByPackets Fill>
constexpr int kPerThread<Fill> = lesser<int>(kVectorBytes / sizeof(*Fill::output), 8);

// One of a warp's packets, which lie side by side. Stored an element at a time, they would touch
// each sector many times, so unaligned ones are first dealt out again through shared memory.
template <int kSize>
struct WarpPacket : GpuPacket<kSize> {
  int in_warp;  // Elements in all of them.

  template <class Stored, class ValueAt>
  __device__ void store(void* array, const ValueAt& value_at) const {
    if (are_vector_aligned(array)) return GpuPacket<kSize>::template store<Stored>(array, value_at);
    __shared__ __align__(kVectorBytes) Stored staged[kThreads * kSize];
    const int before = WarpTeam::rank() * kSize;
    Stored* own = staged + threadIdx.x * kSize;
#pragma unroll
    for (int i = 0; i < kSize; ++i) own[i] = value_at(i);
    __syncwarp();
    Stored* to = global(static_cast<Stored*>(array)) + this->begin;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const int at = i * kWarp + WarpTeam::rank();
      if (at < in_warp) to[at - before] = own[at - before];
    }
    __syncwarp();
  }
};

// Bound by Philox's arithmetic if it is large, and by latency if it is a batch.
template <class Fill>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(const __grid_constant__ Fill fill, DeviceRandom random, const sw_step* step) {
  await_previous_kernel();
  if (step->halted) return;
  const Generator generator = random.begin_call(fill.advance());
  constexpr int kSize = kPerThread<Fill>;
  const int before = WarpTeam::rank() * kSize;
  for (int64_t start = global_thread() * kSize - before; start < fill.count;
       start += int64_t{gridDim.x} * blockDim.x * kSize) {
    const int in_warp = min(int64_t{kWarp * kSize}, fill.count - start);
    if constexpr (ByPackets<Fill>) {
      fill(WarpPacket<kSize>{{start + before, min(kSize, in_warp - before)}, in_warp}, generator);
    } else if (before < in_warp) {
      fill(start + before, generator);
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
