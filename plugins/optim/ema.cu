#include <stepwell/plugin/chunks.cuh>

#include "ema.hpp"

namespace stepwell::optim {
namespace {

// Bound by memory; a block takes one chunk.
__global__ void __launch_bounds__(kChunkThreads)
    ema_kernel(EmaArguments arguments, ChunkTable<int64_t> table) {
  const Chunk chunk = table.chunks[blockIdx.x];
  const Average average = arguments.averages[chunk.item];
  await_previous_kernel();
  if (!arguments.is_due()) return;
  const double decay = *arguments.decay;
  for_each_packet<4>(chunk, 0, [&](const auto& packet) { blend(packet, average, decay); });
  __syncthreads();  // Every thread has read the count.
  int64_t nothing = 0;
  if (hand_in(table, chunk, nothing) && threadIdx.x == 0) ++*average.updates;
}

}  // namespace

Task plan_ema_on_cuda(const EmaArguments& arguments, const ChunkTable<int64_t>& table) {
  return launcher(ema_kernel, table.count, kChunkThreads, arguments, table);
}

}  // namespace stepwell::optim
