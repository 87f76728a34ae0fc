// Three ways to put runners in order, for few of them, more, and many.
#include <cub/device/device_radix_sort.cuh>

#include "long_race.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kRankedTogether = 4;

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

// For a radix sort of all rows together, a runner is its row, its key inverted, and its category.
template <class Packed>
struct Packing {
  Packed *unsorted, *sorted;
  int category_bits;
};

// Bound by memory. A thread takes a slot; an unused one sorts to the end of its row.
template <class Packed>
__global__ void __launch_bounds__(kThreads) pack_runners(LongRace job, Packing<Packed> packing) {
  const int64_t row = global_thread() / job.capacity, slot = global_thread() % job.capacity;
  await_previous_kernel();
  if (row >= job.race.draws.weights.count) return;
  const Runner runner = slot < job.count(row) ? job.runners[global_thread()] : Runner{};
  packing.unsorted[global_thread()] =
      (Packed(row) << 32 | ~runner.key) << packing.category_bits | runner.category;
}

template <class Packed>
__global__ void __launch_bounds__(kThreads) unpack_draws(LongRace job, Packing<Packed> packing) {
  const Draws& draws = job.race.draws;
  const int64_t row = global_thread() / draws.per_row, place = global_thread() % draws.per_row;
  await_previous_kernel();
  if (row >= draws.weights.count || draws.is_halted()) return;
  const auto low = static_cast<int64_t>(packing.sorted[row * job.capacity + place]);
  draws.output.set(global_thread(), low & ((int64_t{1} << packing.category_bits) - 1));
}

template <class Packed>
Task plan_sort(const Context& context, const LongRace& job, int category_bits, int bits) {
  const int64_t rows = job.race.draws.weights.count, slots = rows * job.capacity;
  const Packing<Packed> packing{context.allocate<Packed>(slots), context.allocate<Packed>(slots),
                                category_bits};
  const auto sort = [=](void* scratch, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, packing.unsorted, packing.sorted, slots,
                                          0, bits, stream);
  };
  return in_turn({launcher(pack_runners<Packed>, ceil_div(slots, kThreads), kThreads, job, packing),
                  plan_cub(context, sort),
                  launcher(unpack_draws<Packed>, ceil_div(rows * job.race.draws.per_row, kThreads),
                           kThreads, job, packing)});
}

}  // namespace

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
  if (job.capacity <= kMostInABlock && rows.categories <= UINT32_MAX)
    return launcher(sort_runners, Grid{rows.count, kThreads, job.capacity * sizeof(uint64_t)}, job);
  const int category_bits = bits_for(rows.categories);
  const int bits = bits_for(rows.count) + 32 + category_bits;
  return bits <= 64 ? plan_sort<uint64_t>(context, job, category_bits, bits)
                    : plan_sort<__uint128_t>(context, job, category_bits, bits);
}

}  // namespace stepwell::sampling
