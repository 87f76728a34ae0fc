#include "logits.hpp"
#include "rows.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kCutThreads = 1024;

struct CutJob : Cut {
  // Where a row's goal is reached.
  struct Boundary {
    uint64_t rest;  // Of the goal, at the start of the bin.
    uint32_t undecided;
  };

  Pieces pieces;
  unsigned long long* bins;  // [rows, kBins]. These and the counts below are zero between calls.
  Boundary* boundaries;
};

// Bound by its comparisons. A thread has one weight, and measures those of its row that precede it.
template <class Reader>
__global__ void __launch_bounds__(kThreads) cut_short_rows(Cut cut) {
  const int length = cut.source.categories, rows_per_block = kThreads / length;
  const int category = threadIdx.x % length;
  const int64_t row = int64_t{blockIdx.x} * rows_per_block + threadIdx.x / length;
  const bool active = threadIdx.x < rows_per_block * length && row < cut.source.count;
  __shared__ ulonglong2 listed[kThreads];
  await_previous_kernel();
  const float weight = active ? Reader(cut.source, row)[category] : 0;
  const Place place = place_of(weight, category);
  const uint64_t own = weight > 0 ? cut.measure(place) : 0;
  listed[threadIdx.x] = {place, own};
  __syncthreads();
  if (!active) return;
  uint64_t total = 0, before = 0;
#pragma unroll 4
  for (int i = 0; i < length; ++i) {
    const ulonglong2 other = listed[threadIdx.x - category + i];
    total += other.y;
    before += other.x > place ? other.y : 0;
  }
  const uint64_t goal = cut.goal_for(total);
  if (goal == 0 && category == 0) cut.lasts[row] = 0;
  if (before < goal && goal <= before + own) cut.lasts[row] = place;
}

// Bound by its arithmetic and its shared-memory atomics. A block takes a piece.
template <class Reader>
__global__ void __launch_bounds__(kThreads) fill_bins(CutJob job) {
  const Piece at(job.source, job.pieces);
  __shared__ uint32_t units[kBins];
  for (int i = threadIdx.x; i < kBins; i += kThreads) units[i] = 0;
  await_previous_kernel();
  __syncthreads();
  for_each_quad(Reader(job.source, at.row), at, [&](int64_t, const float* weights) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t own = job.units(weights[i]);
      if (weights[i] > 0 && own != 0) atomicAdd(units + Cut::bin(weights[i]), own);
    }
  });
  __syncthreads();
  for (int i = threadIdx.x; i < kBins; i += kThreads) {
    if (units[i] != 0) atomicAdd(job.bins + at.row * kBins + i, uint64_t{units[i]} << job.shift(i));
  }
}

// Every block of a row works this out for itself, which is quicker than another launch.
__device__ int find_boundary(const CutJob& job, Piece at) {
  constexpr int kEach = kBins / kThreads;
  __shared__ int boundary;
  uint64_t own[kEach], sum = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i)
    sum += own[i] = job.bins[at.row * kBins + threadIdx.x * kEach + i];
  const auto sums = BlockTeam<kThreads>::running_sum(sum);
  const uint64_t goal = job.goal_for(sums.total);
  uint64_t before = sums.inclusive - sum;
#pragma unroll
  for (int i = 0; i < kEach; before += own[i++]) {
    if (!(goal == 0 ? threadIdx.x + i == 0 : before < goal && goal <= before + own[i])) continue;
    boundary = threadIdx.x * kEach + i;
    if (at.begin == 0) job.boundaries[at.row].rest = goal - before;
  }
  __syncthreads();
  return boundary;
}

// Bound by memory. It lists the weights in the boundary's bin.
template <class Reader>
__global__ void __launch_bounds__(kThreads) list_boundary(CutJob job) {
  const Piece at(job.source, job.pieces);
  await_previous_kernel();
  const Reader reader(job.source, at.row);
  const int boundary = find_boundary(job, at);
  static_assert(kSlab / kThreads <= 32);
  uint32_t undecided = 0, bit = 1;  // Listed afterwards, so that no load waits for an atomic.
  for_each_quad(reader, at, [&](int64_t, const float* weights) {
#pragma unroll
    for (int i = 0; i < 4; ++i) undecided |= Cut::bin(weights[i]) == boundary ? bit << i : 0;
    bit <<= 4;
  });
  if (undecided == 0) return;
  Place* next = job.undecided + at.row * job.source.categories +
                atomicAdd(&job.boundaries[at.row].undecided, __popc(undecided));
  for (; undecided != 0; undecided &= undecided - 1) {
    const int which = __ffs(undecided) - 1;
    const int64_t category = at.begin + (which / 4 * kThreads + threadIdx.x) * 4 + which % 4;
    *next++ = place_of(reader[category], category);
  }
}

// A bit at a time. It is for bins too full to rank, as a flat row's is.
__device__ Place search_last(const Cut& cut, const Place* places, uint32_t count, uint64_t rest) {
  Place last = 0;
  for (Place bit = Place{1} << 61; bit != 0; bit /= 2) {
    uint64_t from_there = 0;
    for (int64_t i = threadIdx.x; i < count; i += kCutThreads) {
      if (places[i] >= (last | bit)) from_there += cut.measure(places[i]);
    }
    if (BlockTeam<kCutThreads>::merge(from_there) >= rest) last |= bit;
  }
  return last;
}

// Bound by latency. A block finds a row's last place among its undecided ones.
__global__ void __launch_bounds__(kCutThreads) settle_boundary(CutJob job) {
  constexpr int kLanes = 4;  // That share the count for one weight.
  const Place* places = job.undecided + blockIdx.x * job.source.categories;
  Place& last = job.lasts[blockIdx.x];
  await_previous_kernel();
  const auto [rest, count] = job.boundaries[blockIdx.x];
  if (count <= kCutThreads) {
    __shared__ ulonglong2 listed[kCutThreads];
    if (threadIdx.x < count)
      listed[threadIdx.x] = {places[threadIdx.x], job.measure(places[threadIdx.x])};
    if (threadIdx.x == 0 && rest == 0) last = 0;
    __syncthreads();
    for (uint32_t base = 0; base < count; base += kCutThreads / kLanes) {
      const uint32_t at = base + threadIdx.x / kLanes, others = at < count ? count : 0;
      const ulonglong2 own = at < count ? listed[at] : ulonglong2{};
      uint64_t before = 0;
#pragma unroll 4
      for (uint32_t i = threadIdx.x % kLanes; i < others; i += kLanes)
        before += listed[i].x > own.x ? listed[i].y : 0;
      before = warp_merge<kLanes>(before);
      if (before < rest && rest <= before + own.y && threadIdx.x % kLanes == 0) last = own.x;
    }
  } else if (const Place found = search_last(job, places, count, rest); threadIdx.x == 0) {
    last = found;
  }
  static_assert(kBins == kCutThreads);
  job.bins[int64_t{blockIdx.x} * kBins + threadIdx.x] = 0;
  if (threadIdx.x == 0) job.boundaries[blockIdx.x].undecided = 0;
}

template <class Reader>
Task plan(const Context& context, const Cut& cut) {
  const Rows& rows = cut.source;
  if (rows.categories <= kThreads) {
    return launcher(cut_short_rows<Reader>, ceil_div(rows.count, kThreads / rows.categories),
                    kThreads, cut);
  }
  const CutJob job{cut, Pieces(context, rows),
                   context.allocate<unsigned long long>(rows.count * kBins),
                   context.allocate<CutJob::Boundary>(rows.count)};
  return in_turn({launcher(fill_bins<Reader>, job.pieces.count, kThreads, job),
                  launcher(list_boundary<Reader>, job.pieces.count, kThreads, job),
                  launcher(settle_boundary, rows.count, kCutThreads, job)});
}

}  // namespace

Task plan_on_cuda(const Context& context, const Cut& cut) {
  return visit_float(cut.source.dtype, [&]<class Stored>(Stored) {
    return plan<RowReader<Stored, true>>(context, cut);
  });
}

}  // namespace stepwell::sampling
