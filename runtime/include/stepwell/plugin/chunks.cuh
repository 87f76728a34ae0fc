// A block's side of the work table: from its threads' tallies to one result for each item.
#pragma once

#include <stepwell/plugin/packet.cuh>
#include <stepwell/plugin/tally.hpp>

namespace stepwell::kit {

inline constexpr int kChunkThreads = 256;

// Any alignment and any length, from element `first` of the chunk on. Warps stay whole.
template <int kSize, class Body>
__device__ void for_each_packet(const Chunk& chunk, int first, bool aligned, const Body& body) {
#pragma unroll 1
  for (int start = first; start < chunk.count; start += kChunkThreads * kSize) {
    const int at = start + threadIdx.x * kSize;
    const int count = min(kSize, chunk.count - at);
    body(GpuPacket<kSize>{chunk.begin + at, count, aligned && count == kSize});
  }
}

// Out of line, so that its registers do not count against the loops that hardly ever need it.
static __device__ __noinline__ Statistics inspect_chunk(sw_binding tensor, Chunk chunk) {
  return BlockTeam<kChunkThreads>::merge(inspect(tensor, chunk, threadIdx.x, kChunkThreads));
}

// The statistics of a chunk, from the tallies of the block's threads.
template <class Real>
__device__ Statistics finish_chunk(Tally<Real> tally, const sw_binding& tensor,
                                   const Chunk& chunk) {
  tally = block_merge<kChunkThreads>(tally);
  return tally.is_reliable() ? tally.statistics(chunk.count) : inspect_chunk(tensor, chunk);
}

template <class Partial>
__device__ __noinline__ Partial merge_partials(const Partial* partials, int count) {
  Partial total{};
  for (int i = threadIdx.x; i < count; i += kChunkThreads) total = total + partials[i];
  return block_merge<kChunkThreads>(total);
}

// Hands in a chunk's partial. Whichever of an item's blocks comes last adds them all, in table
// order, while other items are still being read; its thread 0 then calls finish(total).
template <class Partial, class Finish>
__device__ void hand_in(const ChunkTable<Partial>& table, int index, const Chunk& chunk,
                        Partial partial, const Finish& finish) {
  if (chunk.siblings > 1) {
    if (threadIdx.x == 0) table.partials[index] = partial;
    if (!is_last_to_arrive(table.arrivals + chunk.first_sibling, chunk.siblings)) return;
    partial = merge_partials(table.partials + chunk.first_sibling, chunk.siblings);
  }
  if (threadIdx.x == 0) finish(partial);
}

}  // namespace stepwell::kit
