// A short row is ranked whole, in shared memory. A long one is cut down first: a count of its keys
// by octave finds the octave of the k-th, and only runners from there up are ranked or sorted.
#include "long_race.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kLongestShortRow = 512;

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
template <class Reader>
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
      const auto weights = Reader(draws.weights, row).template read<4>(4 * quad);
      make_keys(race, generator, row, 4 * quad, weights.at, own);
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
    using Compared = std::conditional_t<sizeof(typename Reader::Real) == 8, uint32_t, float>;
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

// Bound by the arithmetic of its random numbers. A block takes a piece.
template <class Reader>
__global__ void __launch_bounds__(kThreads) count_keys(LongRace job) {
  const Race& race = job.race;
  const Piece at(race.draws.weights, job.pieces);
  __shared__ uint32_t counts[kOctaves];
  for (int i = threadIdx.x; i < kOctaves; i += kThreads) counts[i] = 0;
  await_previous_kernel();
  __syncthreads();
  const Generator generator{race.draws.random.key, *race.draws.random.call};
  const Reader reader(race.draws.weights, at.row);
  for_each_quad(reader, at, [&](int64_t first, const Reader::Real* weights) {
    uint32_t keys[4];
    make_keys(race, generator, at.row, first, weights, keys);
    reinterpret_cast<uint4*>(job.keys)[race.counter(at.row, first)] = {keys[0], keys[1], keys[2],
                                                                       keys[3]};
#pragma unroll
    for (const uint32_t key : keys) atomicAdd(counts + (key >> kKeyMantissa), 1);
  });
  __syncthreads();
  for (int i = threadIdx.x; i < kOctaves; i += kThreads) {
    if (counts[i] != 0 && i > 0) atomicAdd(job.counts + at.row * kOctaves + i, counts[i]);
  }
}

// Bound by latency. A block takes a row, and its threads the octaves from the top down.
__global__ void __launch_bounds__(kThreads) find_heats(LongRace job) {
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
    job.heats[blockIdx.x] = {};
    return draws.refuse(blockIdx.x, valid);
  }
  int64_t above = sums.inclusive - sum;
#pragma unroll
  for (int i = 0; i < kEach; above += own[i++]) {
    const int64_t with = above + own[i];
    if (above < draws.per_row && with >= draws.per_row)
      job.heats[blockIdx.x] = {uint32_t(top - i) << kKeyMantissa, with, 0};
  }
}

// Bound by memory. Runners land in any order, which ranking then removes.
__global__ void __launch_bounds__(kThreads) gather_runners(LongRace job) {
  constexpr int kLoads = kSlab / 4 / kThreads;
  const SlabOf at(job.race.draws.weights, gridDim.x - 1 - blockIdx.x);  // The last keys are in L2.
  const int64_t first_quad = at.slab * (kSlab / 4) + threadIdx.x;
  await_previous_kernel();
  Heat& heat = job.heats[at.row];
  const uint32_t least = heat.runners > 0 ? heat.least_key : kInvalid;
  uint4 loaded[kLoads] = {};
#pragma unroll
  for (int k = 0; k < kLoads; ++k) {
    const int64_t quad = first_quad + k * kThreads;
    if (quad < job.race.quads)
      loaded[k] = reinterpret_cast<const uint4*>(job.keys)[at.row * job.race.quads + quad];
  }
  if (least == kInvalid) return;
  const auto for_each_runner = [&](const auto& body) {
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const uint32_t keys[4] = {loaded[k].x, loaded[k].y, loaded[k].z, loaded[k].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (keys[i] >= least) body(Runner{keys[i], 4 * (first_quad + k * kThreads) + i});
      }
    }
  };
  int own = 0;
  for_each_runner([&](const Runner&) { ++own; });
  if (!__any_sync(kAllLanes, own > 0)) return;
  const RunningSum sums = WarpTeam::running_sum(own);
  const int64_t start = WarpTeam::rank() == 0 ? atomicAdd(&heat.gathered, sums.total) : 0;
  int64_t slot = WarpTeam::broadcast(start) + sums.inclusive - own;
  for_each_runner([&](const Runner& runner) {
    if (slot < job.capacity) job.runners[at.row * job.capacity + slot++] = runner;
  });
}

template <class Reader>
Task plan(const Context& context, const Race& race) {
  const Rows& rows = race.draws.weights;
  const int64_t wanted = race.draws.per_row, chip = kResidentWarps * context.multiprocessors();
  if (rows.categories <= kLongestShortRow) {
    const int64_t blocks =
        std::min(ceil_div(rows.count, kThreads / race.quads), chip * kWarp / kThreads);
    return launcher(race_short_rows<Reader>, blocks, kThreads, race,
                    DeviceRandom(context, race.draws.random));
  }

  // One octave lower, at most twice as many keys are expected, whatever the weights. The chance
  // that there are more than this is below e^-150.
  const int64_t capacity = std::min(rows.categories, 3 * wanted + 1024);
  const LongRace job{race,
                     Pieces(context, rows),
                     context.allocate<uint32_t>(rows.count * race.quads * 4),
                     context.allocate<unsigned long long>(rows.count * kOctaves),
                     context.allocate<Heat>(rows.count),
                     context.allocate<Runner>(rows.count * capacity),
                     capacity};
  return in_turn({launcher(count_keys<Reader>, job.pieces.count, kThreads, job),
                  launcher(find_heats, rows.count, kThreads, job),
                  launcher(gather_runners, rows.count * rows.slabs, kThreads, job),
                  plan_order(context, job)});
}

}  // namespace

Task plan_on_cuda(const Context& context, const Race& race) {
  return visit_reader(race.draws.weights, [&]<class Reader>(std::type_identity<Reader>) {
    return plan<Reader>(context, race);
  });
}

}  // namespace stepwell::sampling
