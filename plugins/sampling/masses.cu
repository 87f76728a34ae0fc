// Two ways to the same indices. With few draws, the first pass keeps only a sum for each tile of
// 256 weights, and a warp makes each draw. With many, it keeps search tables, and a thread does.
#include "masses.hpp"
#include "rows.cuh"

namespace stepwell::sampling {
namespace {

constexpr int kGroupsPerThread = kSlab / kGroup / kThreads;
constexpr int kTile = kWarp * kGroup;
constexpr int kTilesPerSlab = kSlab / kTile;
constexpr int kSlabsPerLane = 4;  // Bounds the rows that a warp can search by itself.

template <class Real>
__device__ uint64_t mass_of(const Weights<Real, kGroup>& group, uint32_t exponent) {
  const MassScale<Real> scale(exponent);
  uint64_t sum = 0;
#pragma unroll
  for (const Real weight : group.at) sum += scale(weight);
  return sum;
}

// The first pass of a call takes the call's number; the last finds it one back.
__device__ void take_call(const Draws& draws) {
  if (global_thread() == 0 && !draws.is_halted()) ++*draws.random.call;
}
__device__ Generator taken_call(const Draws& draws) {
  return {draws.random.key, *draws.random.call - 1};
}

// Leaves the mass of the team's groups rank, rank + size, ..., and returns the slab's exponent.
template <class Reader, class Team>
__device__ uint32_t weigh_slab(const Rows& rows, SlabOf at, uint64_t* group_masses) {
  using Real = Reader::Real;
  using Layout = Format<Real>;
  const Reader reader(rows, at.row);
  const auto first = [&](int k) {
    return at.slab * kSlab + (k * Team::kSize + Team::rank()) * kGroup;
  };
  typename Reader::template Loaded<kGroup> loaded[kGroupsPerThread];
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) loaded[k] = reader.template load<kGroup>(first(k));
  Weights<Real, kGroup> groups[kGroupsPerThread];
  typename Layout::Bits largest = 0;
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) {
    groups[k] = reader.decode(loaded[k], first(k));
#pragma unroll
    for (const Real weight : groups[k].at) largest = max(largest, Layout::bits(weight));
  }
  const uint32_t exponent = Team::merge(Layout::lifted(largest).exponent, Max{});
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) group_masses[k] = mass_of(groups[k], exponent);
  return exponent;
}

// Bound by memory. A block takes a slab.
template <class Reader>
__global__ void __launch_bounds__(kThreads) sum_tiles(Masses masses, uint64_t* tile_sums) {
  const SlabOf at(masses.draws.weights, blockIdx.x);
  await_previous_kernel();
  uint64_t group_masses[kGroupsPerThread];
  const uint32_t exponent =
      weigh_slab<Reader, BlockTeam<kThreads>>(masses.draws.weights, at, group_masses);
  __shared__ uint64_t of_tile[kTilesPerSlab];
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) {
    const uint64_t mass = warp_merge(group_masses[k]);
    if (WarpTeam::rank() == 0) of_tile[(k * kThreads + threadIdx.x) / kWarp] = mass;
  }
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  const auto sums = WarpTeam::running_sum(of_tile[threadIdx.x]);
  tile_sums[int64_t{blockIdx.x} * kTilesPerSlab + threadIdx.x] = sums.inclusive;
  if (threadIdx.x == 0) masses.slabs[blockIdx.x] = {sums.total, exponent};
  take_call(masses.draws);
}

// The first lane whose running sum is above `target`, which then becomes the rest within that lane.
__device__ int lane_above(uint64_t running_sum, uint64_t& target) {
  const int lane = __popc(__ballot_sync(kAllLanes, running_sum <= target));
  const uint64_t before = shuffle_from(running_sum, lane - 1);
  if (lane > 0) target -= before;
  return lane;
}

// Bound by latency: three trips to memory, for the slabs, the tiles and the weights.
template <class Reader>
__global__ void __launch_bounds__(kThreads)
    draw_by_warps(Masses masses, const uint64_t* tile_sums) {
  const Draws& draws = masses.draws;
  const Rows& rows = draws.weights;
  const int64_t at = global_thread() / kWarp, row = at / draws.per_row;
  const int lane = WarpTeam::rank();
  await_previous_kernel();
  if (row >= rows.count) return;

  const Reader reader(rows, row);
  Slab slabs[kSlabsPerLane] = {};
  uint32_t exponent = 0;
#pragma unroll
  for (int k = 0; k < kSlabsPerLane; ++k) {
    if (lane * kSlabsPerLane + k < rows.slabs)
      slabs[k] = masses.slabs[row * rows.slabs + lane * kSlabsPerLane + k];
    exponent = max(exponent, slabs[k].exponent);
  }
  const RandomBits bits = taken_call(draws)(at);
  if (draws.is_halted()) return;
  exponent = warp_merge(exponent, Max{});
  uint64_t own[kSlabsPerLane], sum = 0;
#pragma unroll
  for (int k = 0; k < kSlabsPerLane; ++k) own[k] = sum += masses.in_row_units(slabs[k], exponent);
  const auto sums = WarpTeam::running_sum(sum);
  const bool valid = Format<typename Reader::Real>::is_valid(exponent);
  if (!valid || sums.total == 0) {
    if (lane > 0) return;
    draws.output.set(at, 0);
    return draws.refuse(row, valid);
  }

  uint64_t target = uniform_below(bits.first(), sums.total);
  int passed = 0;
#pragma unroll
  for (const uint64_t running : own)
    passed += __popc(__ballot_sync(kAllLanes, sums.inclusive - sum + running <= target));
  const int64_t index = row * rows.slabs + passed;
  const Slab slab = masses.slabs[index];
  const uint64_t tile_sum = tile_sums[index * kTilesPerSlab + lane];
  target = uniform_below(bits.second(), slab.mass);
  const int64_t first =
      int64_t{passed} * kSlab + lane_above(tile_sum, target) * kTile + lane * kGroup;
  const auto group = reader.template read<kGroup>(first);
  if (lane == lane_above(WarpTeam::running_sum(mass_of(group, slab.exponent)).inclusive, target)) {
    draws.output.set(at, first + Masses::place_in(group.at, slab.exponent, target));
  }
}

// Bound by memory, or by the searches for guides. A block takes a slab; a few lanes, a short row.
template <class Reader, class Team>
__global__ void __launch_bounds__(kThreads) sum_groups(Masses masses) {
  const Rows& rows = masses.draws.weights;
  const int64_t index = global_thread() / Team::kSize;
  const int groups = 1 << masses.group_bits;
  await_previous_kernel();
  if (index >= rows.count * rows.slabs) return;
  uint64_t group_masses[kGroupsPerThread];
  const uint32_t exponent = weigh_slab<Reader, Team>(rows, SlabOf(rows, index), group_masses);

  __shared__ uint64_t all_sums[kThreads * kGroupsPerThread];
  uint64_t* sums = all_sums + threadIdx.x / Team::kSize * Team::kSize * kGroupsPerThread;
  uint64_t total = 0;
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) {
    if (k * Team::kSize >= groups) break;
    const auto running = Team::running_sum(group_masses[k]);
    sums[k * Team::kSize + Team::rank()] = total + running.inclusive;
    total += running.total;
  }
  Team::sync();
  for (int i = Team::rank(); i < groups; i += Team::kSize) {
    masses.group_sums[index * groups + i] = sums[i];
    if (masses.group_guides != nullptr)
      masses.group_guides[index * groups + i] =
          Guide<uint16_t>::make(sums, groups, i, masses.group_bits);
  }
  if (Team::rank() != 0) return;
  masses.slabs[index] = {total, exponent};
  take_call(masses.draws);
  if (rows.slabs > 1) return;
  // It is the whole row, whose one guide is right as it is, all zeros.
  const bool valid = Format<typename Reader::Real>::is_valid(exponent);
  masses.slab_sums[index] = valid ? total : 0;
  if (!valid || total == 0) masses.draws.refuse(index, valid);
}

// Bound by latency. A block takes a row of several slabs.
template <class Real, int kRowThreads>
__global__ void __launch_bounds__(kRowThreads) sum_slabs(Masses masses) {
  using Team = BlockTeam<kRowThreads>;
  const int64_t row = blockIdx.x, count = masses.draws.weights.slabs;
  const Slab* slabs = masses.slabs + row * count;
  uint64_t* sums = masses.slab_sums + row * count;
  await_previous_kernel();
  uint32_t exponent = 0;
  for (int64_t i = threadIdx.x; i < count; i += kRowThreads)
    exponent = max(exponent, slabs[i].exponent);
  exponent = Team::merge(exponent, Max{});
  const bool valid = Format<Real>::is_valid(exponent);
  uint64_t total = 0;
  for (int64_t i = threadIdx.x; i - threadIdx.x < count; i += kRowThreads) {
    const auto running =
        Team::running_sum(valid && i < count ? masses.in_row_units(slabs[i], exponent) : 0);
    if (i < count) sums[i] = total + running.inclusive;
    total += running.total;
  }
  __syncthreads();
  if (total == 0 && threadIdx.x == 0) masses.draws.refuse(row, valid);
  for (uint32_t i = threadIdx.x; i < 1U << masses.slab_bits; i += kRowThreads) {
    masses.slab_guides[(row << masses.slab_bits) + i] =
        Guide<uint32_t>::make(sums, count, i, masses.slab_bits);
  }
}

// Bound by the rate at which the caches serve scattered reads: a draw makes about eight.
template <class Reader>
__global__ void __launch_bounds__(kThreads) draw_by_threads(Masses masses) {
  const Draws& draws = masses.draws;
  const int64_t at = global_thread(), row = at / draws.per_row;
  await_previous_kernel();
  if (row >= draws.weights.count || draws.is_halted()) return;
  const uint64_t total = masses.row_total(row);
  if (total == 0) return draws.output.set(at, 0);
  const Masses::Landing landing = masses.approach(row, total, taken_call(draws)(at)).land();
  const auto group = Reader(draws.weights, row).template read<kGroup>(landing.first);
  draws.output.set(at,
                   landing.first + Masses::place_in(group.at, landing.exponent, landing.target));
}

int64_t lanes_to_hold(const Rows& rows) {
  return ceil_div(rows.categories, kGroupsPerThread * kGroup);
}

// The smallest team that holds a row, or else a block for each slab.
template <class Reader>
Task launch_sum_groups(const Masses& masses) {
  const Rows& rows = masses.draws.weights;
  const auto launch = [&]<class Team>(Team) {
    return launcher(sum_groups<Reader, Team>,
                    ceil_div(rows.count * rows.slabs * Team::kSize, kThreads), kThreads, masses);
  };
  const int64_t lanes = lanes_to_hold(rows);
  if (lanes <= 1) return launch(LaneTeam<1>{});
  if (lanes <= 4) return launch(LaneTeam<4>{});
  if (lanes <= 16) return launch(LaneTeam<16>{});
  return lanes <= kWarp ? launch(WarpTeam{}) : launch(BlockTeam<kThreads>{});
}

template <class Reader>
Task plan(const Context& context, Masses masses) {
  const Rows& rows = masses.draws.weights;
  const int64_t slabs = rows.count * rows.slabs, draws = rows.count * masses.draws.per_row;
  const bool short_rows = lanes_to_hold(rows) <= kWarp;
  const auto blocks = [](int64_t threads) { return ceil_div(threads, kThreads); };
  // Warps win while they read no more than the row again, or while they all fit on the chip.
  const bool few =
      masses.draws.per_row * kTile <= rows.categories || draws <= 32 * context.multiprocessors();
  if (few && !short_rows && rows.slabs <= kWarp * kSlabsPerLane) {
    auto* tile_sums = context.allocate<uint64_t>(slabs * kTilesPerSlab);
    return in_turn(
        {launcher(sum_tiles<Reader>, slabs, kThreads, masses, tile_sums),
         launcher(draw_by_warps<Reader>, blocks(draws * kWarp), kThreads, masses, tile_sums)});
  }

  constexpr int kRowThreads = 1024;
  allocate_search_tables(context, masses);
  return in_turn({launch_sum_groups<Reader>(masses),
                  launcher(sum_slabs<typename Reader::Real, kRowThreads>,
                           rows.slabs > 1 ? rows.count : 0, kRowThreads, masses),
                  launcher(draw_by_threads<Reader>, blocks(draws), kThreads, masses)});
}

}  // namespace

Task plan_on_cuda(const Context& context, Masses masses) {
  return visit_reader(masses.draws.weights, [&]<class Reader>(std::type_identity<Reader>) {
    return plan<Reader>(context, masses);
  });
}

}  // namespace stepwell::sampling
