// A block's side of the work table: from its threads' tallies to one result for each item.
#pragma once

#include <stepwell/plugin/mailbox.cuh>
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

// For aligned arrays: as many rounds of whole packets as fit. Returns the elements that they cover.
template <int kSize, class Body>
__device__ int for_each_whole_packet(const Chunk& chunk, const Body& body) {
  constexpr int kRound = kChunkThreads * kSize;
  const int end = chunk.count / kRound * kRound;
#pragma unroll 1
  for (int at = threadIdx.x * kSize; at < end; at += kRound) {
    body(GpuPacket<kSize>{chunk.begin + at, kSize, true});
  }
  return end;
}

// Out of line, so that its registers do not count against the loops that hardly ever need it.
template <class Values>
__device__ __noinline__ Statistics inspect_chunk(Values values, Chunk chunk) {
  return BlockTeam<kChunkThreads>::merge(inspect(values, chunk, threadIdx.x, kChunkThreads));
}

// The statistics of a chunk, from the tallies of the block's threads.
template <class Real, class Values>
__device__ Statistics finish_chunk(Tally<Real> tally, const Values& values, const Chunk& chunk) {
  tally = block_merge<kChunkThreads>(tally);
  return tally.is_reliable() ? tally.statistics(chunk.count) : inspect_chunk(values, chunk);
}

template <class Partial>
__device__ Partial merge_partials(const Partial& partial) {
  return block_merge<kChunkThreads>(partial);
}

static __device__ __noinline__ Statistics merge_records(Statistics partial) {
  return BlockTeam<kChunkThreads>::merge(partial);
}

// Records of ordinary finite numbers merge as tallies, in a third of the time.
__device__ inline Statistics merge_partials(const Statistics& partial) {
  if (__syncthreads_or(
          (partial.nonfinite() | partial.exponent | partial.overflows | partial.underflows) != 0))
    return merge_records(partial);
  struct Counted {
    Tally<double> tally;
    int64_t count;
    __device__ Counted operator+(const Counted& other) const {
      return {tally + other.tally, count + other.count};
    }
  };
  const Tally<double> tally{partial.min, partial.max, partial.sum, partial.squares,
                            static_cast<double>(partial.zeros)};
  const Counted total = block_merge<kChunkThreads>(
      Counted{partial.count > 0 ? tally : Tally<double>::empty(), partial.count});
  return total.count > 0 ? total.tally.statistics(total.count) : Statistics{};
}

// Hands in a chunk's partial. The last block of each run of an item's chunks, which starts after
// the others, adds up that run while later ones are being read. The item's very last block adds the
// runs as well, and its thread 0 calls finish(total). The order of additions is fixed.
template <class Partial, class Finish>
__device__ void hand_in(const ChunkTable<Partial>& table, const Chunk& chunk, Partial partial,
                        const Finish& finish) {
  constexpr int kRun = kChunkThreads;
  const Mailboxes<Partial> mail{table.partials, table.count};
  const int position = blockIdx.x - chunk.first_sibling, in_run = position % kRun;
  const bool is_last = position == chunk.siblings - 1;
  if (position > 0 && (is_last || in_run == kRun - 1)) {
    if (threadIdx.x != in_run)
      partial = threadIdx.x < in_run ? mail.collect(blockIdx.x - in_run + threadIdx.x) : Partial{};
#pragma unroll 1
    for (int run = kRun - 1 - threadIdx.x; is_last && run < position / kRun; run += kRun) {
      partial = partial + mail.collect(chunk.first_sibling + run * kRun + kRun - 1);
    }
    partial = merge_partials(partial);
  }
  if (threadIdx.x == 0) is_last ? finish(partial) : mail.post(blockIdx.x, partial);
}

}  // namespace stepwell::kit
