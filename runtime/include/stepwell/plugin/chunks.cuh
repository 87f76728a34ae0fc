// A block's side of the work table: its packets, and the sum of each item's partials.
#pragma once

#include <stepwell/plugin/chunks.hpp>
#include <stepwell/plugin/mailbox.cuh>
#include <stepwell/plugin/packet.cuh>

namespace stepwell::kit {

inline constexpr int kChunkThreads = 256;

// Any alignment and any length, from element `first` of the chunk on. Warps stay whole.
template <int kSize, bool kPrefetches = false, class Body>
__device__ void for_each_packet(const Chunk& chunk, int first, const Body& body) {
  constexpr int kRound = kChunkThreads * kSize;
#pragma unroll 1
  for (int start = first; start < chunk.count; start += kRound) {
    const int at = start + threadIdx.x * kSize;
    body(GpuPacket<kSize>{chunk.begin + at, min(kSize, chunk.count - at), false,
                          kPrefetches && at + kRound < chunk.count ? kRound : 0});
  }
}

// For aligned arrays: as many rounds of whole packets as fit. Returns the elements that they cover.
template <int kSize, class Body>
__device__ int for_each_whole_packet(const Chunk& chunk, bool prefetches, const Body& body) {
  constexpr int kRound = kChunkThreads * kSize;
  const int end = chunk.count / kRound * kRound;
#pragma unroll 1
  for (int at = threadIdx.x * kSize; at < end; at += kRound) {
    body(GpuPacket<kSize>{chunk.begin + at, kSize, true,
                          prefetches && at + kRound < end ? kRound : 0});
  }
  return end;
}

// Hands in a chunk's partial. The last block of each run of an item's chunks, which starts after
// the others, adds up that run while later ones are being read. The item's very last block adds the
// runs as well: there it returns true, with the total in `partial`. The order of additions is
// fixed.
template <class Partial, class Stored>
__device__ bool hand_in(const ChunkTable<Stored>& table, const Chunk& chunk, Partial& partial,
                        const Partial& empty = {}) {
  static_assert(sizeof(Partial) <= sizeof(Stored));
  constexpr int kRun = kChunkThreads;
  const Mailboxes<Partial> mail{table.mail(), table.count};
  const int position = blockIdx.x - chunk.first_sibling, in_run = position % kRun;
  const bool is_last = position == chunk.siblings - 1;
  if (position > 0 && (is_last || in_run == kRun - 1)) {
    if (threadIdx.x != in_run)
      partial = threadIdx.x < in_run ? mail.collect(blockIdx.x - in_run + threadIdx.x) : empty;
#pragma unroll 1
    for (int run = kRun - 1 - threadIdx.x; is_last && run < position / kRun; run += kRun) {
      partial = partial + mail.collect(chunk.first_sibling + run * kRun + kRun - 1);
    }
    __syncthreads();  // Waiting splits warps, and a split warp shuffles many times slower.
    partial = block_merge<kChunkThreads>(partial);
    if (!is_last) __threadfence();  // Passes on whatever the run wrote before its mail.
  }
  if (!is_last && threadIdx.x == 0) mail.post(blockIdx.x, partial);
  return is_last;
}

}  // namespace stepwell::kit
