// A short row is ranked whole, in shared memory. A long one is cut down first: a count of its keys
// by octave finds the octave of the k-th, and only runners from there up are ranked or sorted.
#include <cub/device/device_merge_sort.cuh>

#include "race.hpp"
#include "rows.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kLongestShortRow = 256;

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
  __shared__ uint4 keys_of_quad[kThreads];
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
    __syncthreads();
    keys_of_quad[threadIdx.x] = {own[0], own[1], own[2], own[3]};
    __syncthreads();
    if (!active) continue;

    int ahead[4] = {}, drawable = 0;
    uint32_t best = 0;
    for (int other = 0; other < quads; ++other) {
      const uint4 loaded = keys_of_quad[threadIdx.x - quad + other];
      const uint32_t theirs[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
      const uint32_t wins_ties = other < quad ? 1 : 0;
#pragma unroll
      for (const uint32_t key : theirs) {
#pragma unroll
        for (int i = 0; i < 4; ++i) ahead[i] += key > own[i] - wins_ties;
        drawable += key != kNeverDrawn;
        best = max(best, key);
      }
    }
    if (best == kInvalid || drawable < draws.per_row) {
      if (quad == 0) draws.refuse(row, best != kInvalid);
      for (int i = quad; i < draws.per_row; i += quads)
        draws.output.set(row * draws.per_row + i, 0);
      continue;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < i; ++j) ahead[i] += own[j] == own[i];
      if (own[i] != kNeverDrawn && ahead[i] < draws.per_row)
        draws.output.set(row * draws.per_row + ahead[i], 4 * quad + i);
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
  uint32_t* keys;              // Each row is padded to whole quads.
  unsigned long long* counts;  // [rows, kOctaves], zero between calls.
  Cut* cuts;
  Runner* runners;
  int64_t capacity;

  __device__ int64_t count(int64_t row) const { return min(cuts[row].runners, capacity); }
};

// Bound by the arithmetic of its random numbers. A block takes a slab.
template <class Stored>
__global__ void __launch_bounds__(kThreads) count_keys(LongRace job) {
  const Race& race = job.race;
  const SlabOf at(race.draws.weights, blockIdx.x);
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
  const SlabOf at(job.race.draws.weights, blockIdx.x);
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

// Bound by its comparisons. A warp counts those that beat a runner; `warps` of them share a row.
__global__ void __launch_bounds__(kThreads) rank_runners(LongRace job, int64_t warps) {
  const Draws& draws = job.race.draws;
  const int64_t row = global_thread() / kWarp / warps, warp = global_thread() / kWarp % warps;
  await_previous_kernel();
  if (row >= draws.weights.count || draws.is_halted()) return;
  const Runner* runners = job.runners + row * job.capacity;
  const int count = job.count(row);
  for (int64_t i = warp; count == 0 && i < draws.per_row; i += warps)
    draws.output.set(row * draws.per_row + i, 0);
  for (int64_t i = warp; i < count; i += warps) {
    const Runner own = runners[i];
    int ahead = 0;
#pragma unroll 4
    for (int other = WarpTeam::rank(); other < count; other += kWarp)
      ahead += Runner(runners[other]).beats(own);
    ahead = warp_merge(ahead);
    if (ahead < draws.per_row && WarpTeam::rank() == 0)
      draws.output.set(row * draws.per_row + ahead, own.category);
  }
}

// Before and after the sort. A thread takes a slot.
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

template <class Stored>
Task plan(const Context& context, const Race& race) {
  constexpr int64_t kMostRanked =
      4096;  // Ranking takes the square of this; past it, a sort is quicker.
  constexpr int64_t kResidentWarps = 64;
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
                     context.allocate<uint32_t>(rows.count * race.quads * 4),
                     context.allocate<unsigned long long>(rows.count * kOctaves),
                     context.allocate<Cut>(rows.count),
                     context.allocate<Runner>(rows.count * capacity),
                     capacity};
  const int64_t warps = std::clamp<int64_t>(chip / rows.count, 1, 2 * wanted);
  const bool ranks =
      wanted <= kMostRanked &&
      (wanted <= kThreads || rows.count * wanted * wanted <= 2 * kMostRanked * kMostRanked);
  return in_turn({launcher(count_keys<Stored>, rows.count * rows.slabs, kThreads, job),
                  launcher(find_cuts, rows.count, kThreads, job),
                  launcher(gather_runners, rows.count * rows.slabs, kThreads, job),
                  ranks ? launcher(rank_runners, ceil_div(rows.count * warps * kWarp, kThreads),
                                   kThreads, job, warps)
                        : plan_sort(context, job)});
}

}  // namespace

Task plan_on_cuda(const Context& context, const Race& race) {
  return visit_float(race.draws.weights.dtype,
                     [&]<class Stored>(Stored) { return plan<Stored>(context, race); });
}

}  // namespace stepwell::sampling
