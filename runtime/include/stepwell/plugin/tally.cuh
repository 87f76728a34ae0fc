// From the tallies of a block's threads to the statistics of each item in a work table.
//
// A whole record is 24 registers, which would spill in every thread. So ordinary chunks travel as a
// brief, and only an irregular one writes a record, out of line, for the item's last block to find.
#pragma once

#include <stepwell/plugin/chunks.cuh>
#include <stepwell/plugin/tally.hpp>

namespace stepwell::kit {

struct Brief {
  static constexpr int64_t kIrregular = int64_t{1} << 62;  // In `count`: there are records too.

  Tally<double> tally;
  int64_t count;

  __device__ static Brief empty() { return {Tally<double>::empty(), 0}; }
  __device__ int64_t regular() const { return count & ~kIrregular; }
  __device__ Statistics statistics() const {
    return regular() != 0 ? tally.statistics(regular()) : Statistics{};
  }

  __device__ friend Brief operator+(const Brief& a, const Brief& b) {
    return {a.tally + b.tally, (a.regular() + b.regular()) | ((a.count | b.count) & kIrregular)};
  }
};

template <class Values>
__device__ __noinline__ void record_inspected(Values values, int64_t begin, int32_t count,
                                              Statistics* record) {
  const Statistics found =
      BlockTeam<kChunkThreads>::merge(inspect(values, {begin, count}, threadIdx.x, kChunkThreads));
  if (threadIdx.x == 0) *record = found;
}

// The whole block calls this. `values` reads the chunk again if the tally cannot be trusted.
template <class Real, class Values>
__device__ Brief make_brief(const ChunkTable<Statistics>& table, const Chunk& chunk,
                            Tally<Real> tally, const Values& values) {
  tally = block_merge<kChunkThreads>(tally);
  if (tally.is_reliable())
    return {{tally.min, tally.max, tally.sum, tally.squares, tally.zeros}, chunk.count};
  record_inspected(values, chunk.begin, chunk.count, table.partials + blockIdx.x);
  __threadfence();
  __syncthreads();
  return {Tally<double>::empty(), Brief::kIrregular};
}

// Records are empty between launches.
static __device__ __noinline__ void add_records(Statistics* records, int count, Statistics* total) {
  __threadfence();
  Statistics sum{};
  for (int i = threadIdx.x; i < count; i += kChunkThreads)
    sum = sum + std::exchange(records[i], {});
  sum = block_merge<kChunkThreads>(sum);
  if (threadIdx.x == 0) *total = *total + sum;
}

// Thread 0 of the item's last block calls finish(statistics).
template <class Finish>
__device__ void hand_in_brief(const ChunkTable<Statistics>& table, const Chunk& chunk, Brief brief,
                              const Finish& finish) {
  if (!hand_in(table, chunk, brief, Brief::empty())) return;
  __shared__ Statistics total;
  if (threadIdx.x == 0) total = brief.statistics();
  if (brief.count & Brief::kIrregular)
    add_records(table.partials + chunk.first_sibling, chunk.siblings, &total);
  if (threadIdx.x == 0) finish(total);
}

}  // namespace stepwell::kit
