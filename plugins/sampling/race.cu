// A short row is ranked whole, in shared memory. A long one is cut down first: a count of its keys
// by octave finds the octave of the k-th, and only runners from there up are ranked or sorted.
#include <cub/device/device_merge_sort.cuh>

#include "race.hpp"
#include "rows.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kLongestShortRow = 256;
constexpr int kRankedTogether = 4;
constexpr int64_t kResidentWarps = 64;

template <class Real>
__device__ void make_keys(const Race& race, const Generator& generator, int64_t row, int64_t first,
                          const Real* weights, uint32_t* keys) {
  const RandomBits bits = generator(race.counter(row, first));
#pragma unroll
  for (int i = 0; i < 4; ++i) keys[i] = key_of(weights[i], exponential(bits.words[i]));
  if (min(min(bits.words[0], bits.words[1]), min(bits.words[2], bits.words[3])) >= Race::kEarly)
    return;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (bits.words[i] < Race::kEarly)
      keys[i] = key_of(weights[i], race.refined_time(generator, row, first + i, bits.words[i]));
  }
}

// Bound by its comparisons. A thread has four keys, and counts those of its row that beat each.
template <class Stored>
__global__ void __launch_bounds__(kThreads) race_short_rows(Race race, DeviceRandom random) {
  const Draws& draws = race.draws;
  const int quads = race.quads, rows_per_block = kThreads / quads, quad = threadIdx.x % quads;
  constexpr uint32_t kInvalidTally = 1 << 16;
  __shared__ uint4 keys_of_quad[kThreads];
  __shared__ uint32_t tallies[kThreads];  // Of a row's drawable keys, at its first thread.
  await_previous_kernel();
  if (draws.is_halted()) return;
  const Generator generator = random.begin_call();

  for (int64_t base = int64_t{blockIdx.x} * rows_per_block; base < draws.weights.count;
       base += int64_t{gridDim.x} * rows_per_block) {
    const int64_t row = base + threadIdx.x / quads;
    const bool active = threadIdx.x / quads < rows_per_block && row < draws.weights.count;
    uint32_t own[4] = {};
    if (active) {
      const auto words =
          load_from<4>(draws.weights.row<Stored>(row), 4 * quad, draws.weights.categories);
      RealFor<Stored> weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        weights[i] = convert<RealFor<Stored>>(words.template get<Stored>(i));
      make_keys(race, generator, row, 4 * quad, weights, own);
    }
    uint32_t tally = 0;
#pragma unroll
    for (const uint32_t key : own) tally += key == kInvalid ? kInvalidTally : key != kNeverDrawn;
    __syncthreads();
    keys_of_quad[threadIdx.x] = {own[0], own[1], own[2], own[3]};
    tallies[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(tallies + threadIdx.x - quad, tally);
    __syncthreads();
    if (!active) continue;

    // Keys of narrow weights are in order as floats too, and float sums use a pipe that is idle.
    using Compared = std::conditional_t<sizeof(Stored) == 8, uint32_t, float>;
    Compared beaten[4] = {};
    for (int other = 0; other < quads; ++other) {
      const uint4 loaded = keys_of_quad[threadIdx.x - quad + other];
      const uint32_t theirs[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto bar =
            bit_cast<Compared>(own[i] - (other < quad ? 1 : 0));  // Earlier ones win ties.
#pragma unroll
        for (const uint32_t key : theirs)
          beaten[i] += bit_cast<Compared>(key) > bar ? Compared{1} : Compared{0};
      }
    }
    tally = tallies[threadIdx.x - quad];
    if (tally >= kInvalidTally || tally < draws.per_row) {
      if (quad == 0) draws.refuse(row, tally < kInvalidTally);
      for (int i = quad; i < draws.per_row; i += quads)
        draws.output.set(row * draws.per_row + i, 0);
      continue;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      auto place = static_cast<int>(beaten[i]);
#pragma unroll
      for (int j = 0; j < i; ++j) place += own[j] == own[i];
      if (own[i] != kNeverDrawn && place < draws.per_row)
        draws.output.set(row * draws.per_row + place, 4 * quad + i);
    }
  }
}

struct Cut {
  uint32_t least_key;
  int64_t runners;  // Zero if the row is refused.
  unsigned long long gathered;
};

struct LongRace {
  Race race;
  Pieces pieces;
  uint32_t* keys;              // Each row is padded to whole quads.
  unsigned long long* counts;  // [rows, kOctaves], zero between calls.
  Cut* cuts;
  Runner* runners;
  int64_t capacity;

  __device__ int64_t count(int64_t row) const { return min(cuts[row].runners, capacity); }
};

// Bound by the arithmetic of its random numbers. A block takes a piece.
template <class Stored>
__global__ void __launch_bounds__(kThreads) count_keys(LongRace job) {
  const Race& race = job.race;
  const Piece at(race.draws.weights, job.pieces);
  __shared__ uint32_t counts[kOctaves];
  for (int i = threadIdx.x; i < kOctaves; i += kThreads) counts[i] = 0;
  await_previous_kernel();
  __syncthreads();
  const Generator generator{race.draws.random.key, *race.draws.random.call};
  for_each_quad<Stored>(race.draws.weights, at,
                        [&](int64_t first, int, const RealFor<Stored>* weights) {
                          uint32_t keys[4];
                          make_keys(race, generator, at.row, first, weights, keys);
                          reinterpret_cast<uint4*>(job.keys)[race.counter(at.row, first)] = {
                              keys[0], keys[1], keys[2], keys[3]};
#pragma unroll
                          for (const uint32_t key : keys)
                            atomicAdd(counts + (key >> kKeyMantissa), 1);
                        });
  __syncthreads();
  for (int i = threadIdx.x; i < kOctaves; i += kThreads) {
    if (counts[i] != 0 && i > 0) atomicAdd(job.counts + at.row * kOctaves + i, counts[i]);
  }
}

// Bound by latency. A block takes a row, and its threads the octaves from the top down.
__global__ void __launch_bounds__(kThreads) find_cuts(LongRace job) {
  constexpr int kEach = kOctaves / kThreads;
  const Draws& draws = job.race.draws;
  const int top = kOctaves - 1 - threadIdx.x * kEach;
  unsigned long long* counts = job.counts + int64_t{blockIdx.x} * kOctaves;
  await_previous_kernel();
  uint64_t own[kEach], sum = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) sum += own[i] = counts[top - i];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (own[i] != 0) counts[top - i] = 0;
  }
  const auto sums = BlockTeam<kThreads>::running_sum(sum);
  const bool valid = !__syncthreads_or(threadIdx.x == 0 && own[0] != 0);
  if (global_thread() == 0 && !draws.is_halted()) ++*draws.random.call;
  if (!valid || sums.total < draws.per_row) {
    if (threadIdx.x > 0) return;
    job.cuts[blockIdx.x] = {};
    return draws.refuse(blockIdx.x, valid);
  }
  int64_t above = sums.inclusive - sum;
#pragma unroll
  for (int i = 0; i < kEach; above += own[i++]) {
    const int64_t with = above + own[i];
    if (above < draws.per_row && with >= draws.per_row)
      job.cuts[blockIdx.x] = {uint32_t(top - i) << kKeyMantissa, with, 0};
  }
}

// Bound by memory. Runners land in any order, which ranking then removes.
__global__ void __launch_bounds__(kThreads) gather_runners(LongRace job) {
  constexpr int kLoads = kSlab / 4 / kThreads;
  const SlabOf at(job.race.draws.weights, gridDim.x - 1 - blockIdx.x);  // The last keys are in L2.
  const int64_t first_quad = at.slab * (kSlab / 4) + threadIdx.x;
  await_previous_kernel();
  Cut& cut = job.cuts[at.row];
  const uint32_t least = cut.runners > 0 ? cut.least_key : kInvalid;
  uint4 loaded[kLoads] = {};
#pragma unroll
  for (int k = 0; k < kLoads; ++k) {
    const int64_t quad = first_quad + k * kThreads;
    if (quad < job.race.quads)
      loaded[k] = reinterpret_cast<const uint4*>(job.keys)[at.row * job.race.quads + quad];
  }
  if (least == kInvalid) return;
#pragma unroll
  for (int k = 0; k < kLoads; ++k) {
    const uint32_t keys[4] = {loaded[k].x, loaded[k].y, loaded[k].z, loaded[k].w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (keys[i] < least) continue;
      const int64_t slot = atomicAdd(&cut.gathered, 1);
      if (slot < job.capacity)
        job.runners[at.row * job.capacity + slot] = {keys[i], uint32_t(at.row),
                                                     4 * (first_quad + k * kThreads) + i};
    }
  }
}

// Bound by its comparisons. A warp counts those that beat a few runners; `warps` of them share a
// row.
__global__ void __launch_bounds__(kThreads) rank_runners(LongRace job, int64_t warps) {
  const Draws& draws = job.race.draws;
  const int64_t row = global_thread() / kWarp / warps, warp = global_thread() / kWarp % warps;
  await_previous_kernel();
  if (row >= draws.weights.count || draws.is_halted()) return;
  const Runner* runners = job.runners + row * job.capacity;
  const int count = job.count(row);
  for (int64_t i = warp; count == 0 && i < draws.per_row; i += warps)
    draws.output.set(row * draws.per_row + i, 0);
  for (int64_t first = warp * kRankedTogether; first < count; first += warps * kRankedTogether) {
    Runner own[kRankedTogether];
    int ahead[kRankedTogether] = {};
#pragma unroll
    for (int k = 0; k < kRankedTogether; ++k) own[k] = runners[min(first + k, int64_t{count - 1})];
#pragma unroll 8
    for (int i = WarpTeam::rank(); i < count; i += kWarp) {
      const Runner other = runners[i];
#pragma unroll
      for (int k = 0; k < kRankedTogether; ++k) ahead[k] += other.beats(own[k]);
    }
#pragma unroll
    for (int k = 0; k < kRankedTogether; ++k) {
      const int place = warp_merge(ahead[k]);
      if (place < draws.per_row && WarpTeam::rank() == 0)
        draws.output.set(row * draws.per_row + place, own[k].category);
    }
  }
}

// Bound by shared memory. A block sorts a row's runners, by a bitonic network in which every
// exchange has one direction, so that places past the end need no padding.
__global__ void __launch_bounds__(kThreads) sort_runners(LongRace job) {
  extern __shared__ uint64_t places[];
  const Draws& draws = job.race.draws;
  await_previous_kernel();
  if (draws.is_halted()) return;
  const uint32_t count = job.count(blockIdx.x);
  for (uint32_t i = threadIdx.x; i < count; i += kThreads) {
    const Runner runner = job.runners[blockIdx.x * job.capacity + i];
    places[i] = uint64_t{runner.key} << 32 | ~static_cast<uint32_t>(runner.category);
  }
  for (uint32_t half = 1; half < count; half *= 2) {
    for (uint32_t gap = half; gap > 0; gap /= 2) {
      __syncthreads();
      for (uint32_t pair = threadIdx.x;; pair += kThreads) {
        const uint32_t first = 2 * pair - (pair & (gap - 1));
        const uint32_t second = first ^ (gap == half ? 2 * gap - 1 : gap);
        if (first >= count) break;
        if (second >= count) continue;
        const uint64_t a = places[first], b = places[second];
        if (a < b) places[first] = b, places[second] = a;
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < draws.per_row; i += kThreads)
    draws.output.set(blockIdx.x * draws.per_row + i, count > 0 ? ~uint32_t(places[i]) : 0);
}

// Before and after a sort of all rows together. A thread takes a slot.
template <bool kSorted>
__global__ void __launch_bounds__(kThreads) around_sort(LongRace job) {
  const Draws& draws = job.race.draws;
  const int64_t row = global_thread() / job.capacity, slot = global_thread() % job.capacity;
  await_previous_kernel();
  if (row >= draws.weights.count) return;
  Runner& runner = job.runners[global_thread()];
  if (!kSorted && slot >= job.count(row)) runner = {kNeverDrawn, uint32_t(row), 0};
  if (kSorted && slot < draws.per_row && !draws.is_halted())
    draws.output.set(row * draws.per_row + slot, runner.category);
}

struct ByRowThenPlace {
  __device__ bool operator()(const Runner& a, const Runner& b) const {
    return a.row != b.row ? a.row < b.row : a.beats(b);
  }
};

Task plan_sort(const Context& context, const LongRace& job) {
  const int64_t slots = job.race.draws.weights.count * job.capacity;
  const auto sort = [=](void* scratch, size_t& bytes, Stream stream) {
    check(cub::DeviceMergeSort::SortKeys(scratch, bytes, job.runners, slots, ByRowThenPlace{},
                                         static_cast<cudaStream_t>(stream)));
  };
  size_t bytes = 0;
  sort(nullptr, bytes, nullptr);
  return in_turn({launcher(around_sort<false>, ceil_div(slots, kThreads), kThreads, job),
                  [=, scratch = context.allocate<char>(bytes)](Stream stream) mutable {
                    sort(scratch, bytes, stream);
                  },
                  launcher(around_sort<true>, ceil_div(slots, kThreads), kThreads, job)});
}

// Ranking takes the square of a row's runners, but any number of warps can share it.
Task plan_order(const Context& context, const LongRace& job) {
  constexpr int64_t kMostComparisons = 2 * 4096 * 4096;
  constexpr int64_t kMostInABlock = (48 << 10) / sizeof(uint64_t);
  const Rows& rows = job.race.draws.weights;
  const int64_t wanted = job.race.draws.per_row;
  const bool is_little = wanted <= 4096 && rows.count * wanted * wanted <= kMostComparisons;
  if (is_little || wanted <= kWarp) {
    const int64_t warps =
        std::clamp<int64_t>(kResidentWarps * context.multiprocessors() / rows.count, 1,
                            ceil_div(2 * wanted, kRankedTogether));
    return launcher(rank_runners, ceil_div(rows.count * warps * kWarp, kThreads), kThreads, job,
                    warps);
  }
  if (job.capacity > kMostInABlock || rows.categories > UINT32_MAX) return plan_sort(context, job);
  return launcher(sort_runners, Grid{rows.count, kThreads, job.capacity * sizeof(uint64_t)}, job);
}

template <class Stored>
Task plan(const Context& context, const Race& race) {
  const Rows& rows = race.draws.weights;
  const int64_t wanted = race.draws.per_row, chip = kResidentWarps * context.multiprocessors();
  if (rows.categories <= kLongestShortRow) {
    const int64_t blocks =
        std::min(ceil_div(rows.count, kThreads / race.quads), chip * kWarp / kThreads);
    return launcher(race_short_rows<Stored>, blocks, kThreads, race,
                    DeviceRandom(context, race.draws.random));
  }

  // One octave lower, at most twice as many keys are expected, whatever the weights. The chance
  // that there are more than this is below e^-150.
  const int64_t capacity = std::min(rows.categories, 3 * wanted + 1024);
  const LongRace job{race,
                     Pieces(context, rows),
                     context.allocate<uint32_t>(rows.count * race.quads * 4),
                     context.allocate<unsigned long long>(rows.count * kOctaves),
                     context.allocate<Cut>(rows.count),
                     context.allocate<Runner>(rows.count * capacity),
                     capacity};
  return in_turn({launcher(count_keys<Stored>, job.pieces.count, kThreads, job),
                  launcher(find_cuts, rows.count, kThreads, job),
                  launcher(gather_runners, rows.count * rows.slabs, kThreads, job),
                  plan_order(context, job)});
}

}  // namespace

Task plan_on_cuda(const Context& context, const Race& race) {
  return visit_float(race.draws.weights.dtype,
                     [&]<class Stored>(Stored) { return plan<Stored>(context, race); });
}

}  // namespace stepwell::sampling
