#include "logits.hpp"
#include "rows.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kLowBits = 18;
constexpr int kCutThreads = 1024;

// Bound by shared-memory atomics, which are 32 bits wide. A block takes a piece.
template <class Stored>
__global__ void __launch_bounds__(kThreads) fill_bins(Filter filter, Pieces pieces) {
  const Piece at(filter.source, pieces);
  __shared__ uint32_t low[kBins], high[kBins];
  for (int i = threadIdx.x; i < kBins; i += kThreads) low[i] = high[i] = 0;
  await_previous_kernel();
  __syncthreads();
  const float peak = filter.peak(at.row);
  for_each_quad<Stored>(filter.source, at, [&](int64_t, int count, const RealFor<Stored>* values) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float weight = filter.weight(values[i], peak);
      if (i >= count || !(weight > 0)) continue;
      const uint64_t measure = filter.measure(weight);
      const uint32_t its_low = measure & ((1 << kLowBits) - 1), its_high = measure >> kLowBits;
      if (its_low != 0) atomicAdd(low + Filter::bin(weight), its_low);
      if (its_high != 0) atomicAdd(high + Filter::bin(weight), its_high);
    }
  });
  __syncthreads();
  for (int i = threadIdx.x; i < kBins; i += kThreads) {
    const uint64_t sum = (uint64_t{high[i]} << kLowBits) + low[i];
    if (sum != 0) atomicAdd(filter.bins + at.row * kBins + i, sum);
  }
}

// Every block of a row works this out for itself, which is quicker than another launch.
__device__ int find_boundary(const Filter& filter, Piece at) {
  constexpr int kEach = kBins / kThreads;
  __shared__ int boundary;
  uint64_t own[kEach], sum = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i)
    sum += own[i] = filter.bins[at.row * kBins + threadIdx.x * kEach + i];
  const auto sums = BlockTeam<kThreads>::running_sum(sum);
  const uint64_t goal = filter.goal_for(sums.total);
  uint64_t before = sums.inclusive - sum;
#pragma unroll
  for (int i = 0; i < kEach; before += own[i++]) {
    if (!(goal == 0 ? threadIdx.x + i == 0 : before < goal && goal <= before + own[i])) continue;
    boundary = threadIdx.x * kEach + i;
    if (at.begin == 0) filter.boundaries[at.row].rest = goal - before;
  }
  __syncthreads();
  return boundary;
}

// Bound by memory. It zeroes the weights past the boundary's bin, and lists those in it.
template <class Stored>
__global__ void __launch_bounds__(kThreads) write_weights(Filter filter, Pieces pieces) {
  const Piece at(filter.source, pieces);
  float* row = filter.weights + at.row * filter.source.categories;
  await_previous_kernel();
  const float peak = filter.peak(at.row);
  const int boundary = filter.cut == Filter::Cut::none ? kBins : find_boundary(filter, at);
  static_assert(kSlab / kThreads <= 32);
  uint32_t undecided = 0, bit = 1;  // Listed afterwards, so that no load waits for an atomic.
  for_each_quad<Stored>(
      filter.source, at, [&](int64_t first, int count, const RealFor<Stored>* values) {
        GpuPacket<4>{first, count, count == 4 && are_vector_aligned(row)}.template store<float>(
            row, [&](int i) {
              const float weight = filter.weight(values[i], peak);
              const int bin = Filter::bin(weight);
              if (bin == boundary && i < count) undecided |= bit << i;
              return bin < boundary ? filter.kept(weight) : bin == boundary ? weight : 0.0F;
            });
        bit <<= 4;
      });
  if (undecided == 0) return;
  Place* next = filter.undecided + at.row * filter.source.categories +
                atomicAdd(&filter.boundaries[at.row].undecided, __popc(undecided));
  for (; undecided != 0; undecided &= undecided - 1) {
    const int which = __ffs(undecided) - 1;
    const int64_t category = at.begin + (which / 4 * kThreads + threadIdx.x) * 4 + which % 4;
    *next++ = place_of(row[category], category);
  }
}

// The last place that is kept, a bit at a time. It is for bins too full to rank, as a flat row's
// is.
__device__ Place search_last_kept(const Filter& filter, const Place* places, uint32_t count,
                                  uint64_t rest) {
  Place last = 0;
  for (Place bit = Place{1} << 61; bit != 0; bit /= 2) {
    uint64_t from_there = 0;
    for (int64_t i = threadIdx.x; i < count; i += kCutThreads) {
      if (places[i] >= (last | bit)) from_there += filter.measure(weight_of(places[i]));
    }
    if (BlockTeam<kCutThreads>::merge(from_there) >= rest) last |= bit;
  }
  return last;
}

// Bound by latency. A block takes a row's undecided weights, and leaves its counters at zero.
__global__ void __launch_bounds__(kCutThreads) settle_boundary(Filter filter) {
  constexpr int kLanes = 4;  // That share the count for one weight.
  const int64_t start = blockIdx.x * filter.source.categories;
  const Place* places = filter.undecided + start;
  await_previous_kernel();
  const Filter::Boundary boundary = filter.boundaries[blockIdx.x];
  const auto settle = [&](Place place, bool kept) {
    filter.weights[start + category_of(place)] = kept ? filter.kept(weight_of(place)) : 0;
  };

  if (boundary.undecided <= kCutThreads) {
    __shared__ ulonglong2 listed[kCutThreads];
    if (threadIdx.x < boundary.undecided)
      listed[threadIdx.x] = {places[threadIdx.x], filter.measure(weight_of(places[threadIdx.x]))};
    __syncthreads();
    for (uint32_t base = 0; base < boundary.undecided; base += kCutThreads / kLanes) {
      const uint32_t own = base + threadIdx.x / kLanes,
                     others = own < boundary.undecided ? boundary.undecided : 0;
      const Place place = others > 0 ? listed[own].x : 0;
      uint64_t before = 0;
#pragma unroll 4
      for (uint32_t i = threadIdx.x % kLanes; i < others; i += kLanes)
        before += listed[i].x > place ? listed[i].y : 0;
      before = warp_merge<kLanes>(before);
      if (others > 0 && threadIdx.x % kLanes == 0) settle(place, before < boundary.rest);
    }
  } else {
    const Place last = search_last_kept(filter, places, boundary.undecided, boundary.rest);
    for (int64_t i = threadIdx.x; i < boundary.undecided; i += kCutThreads) {
      settle(places[i], places[i] >= last);
    }
  }
  static_assert(kBins == kCutThreads);
  filter.bins[int64_t{blockIdx.x} * kBins + threadIdx.x] = 0;
  if (threadIdx.x == 0) filter.boundaries[blockIdx.x].undecided = 0;
}

}  // namespace

Task plan_on_cuda(const Context& context, const Filter& filter) {
  const Rows& rows = filter.source;
  const Pieces pieces(context, rows);
  return visit_float(rows.dtype, [&]<class Stored>(Stored) {
    const Task write = launcher(write_weights<Stored>, pieces.count, kThreads, filter, pieces);
    if (filter.cut == Filter::Cut::none) return write;
    return in_turn({launcher(fill_bins<Stored>, pieces.count, kThreads, filter, pieces), write,
                    launcher(settle_boundary, rows.count, kCutThreads, filter)});
  });
}

}  // namespace stepwell::sampling
