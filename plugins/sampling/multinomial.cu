#include <stepwell/plugin/cuda.cuh>

#include "multinomial.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 256;

__device__ uint64_t warp_running_sum(uint64_t value) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const uint64_t before = __shfl_up_sync(kAllLanes, value, distance);
    if (WarpTeam::rank() >= distance) value += before;
  }
  return value;
}

// Bound by memory. A warp takes a tile, and a lane a group.
template <class Stored>
__global__ void __launch_bounds__(kThreads) sum_tiles(Multinomial job) {
  using Real = RealFor<Stored>;
  const int64_t tile = global_thread() / kWarp;
  await_previous_kernel();
  if (tile >= job.rows * job.tiles) return;
  Real values[kGroup];
  job.load_group<Stored>(tile / job.tiles, tile % job.tiles * kTile + WarpTeam::rank() * kGroup,
                         values);
  uint32_t exponent = 0;
  for (const Real value : values) exponent = max(exponent, Format<Real>::exponent(value));
  exponent = warp_merge(exponent, Max{});
  const MassScale<Real> scale(exponent);
  uint64_t sum = 0;
  for (const Real value : values) sum += scale(value);
  job.group_sums[global_thread()] = warp_running_sum(sum);
  if (WarpTeam::rank() == 0) job.exponents[tile] = exponent;
}

// Bound by latency. A warp takes a row.
template <class Real>
__global__ void __launch_bounds__(kThreads) sum_rows(Multinomial job) {
  const int64_t row = global_thread() / kWarp;
  await_previous_kernel();
  if (row >= job.rows) return;
  const int64_t first = row * job.tiles;
  uint32_t exponent = 0;
  for (int64_t i = WarpTeam::rank(); i < job.tiles; i += kWarp) {
    exponent = max(exponent, job.exponents[first + i]);
  }
  exponent = warp_merge(exponent, Max{});
  uint64_t total = 0;
  for (int64_t start = 0; start < job.tiles; start += kWarp) {
    const int64_t tile = first + start + WarpTeam::rank();
    const bool inside = tile < first + job.tiles;
    const uint64_t sum =
        total + warp_running_sum(inside ? in_row_units(job.tile_mass(tile), job.exponents[tile],
                                                       exponent, job.headroom)
                                        : 0);
    if (inside) job.tile_sums[tile] = sum;
    total = __shfl_sync(kAllLanes, sum, kWarp - 1);
  }
  __syncwarp();
  const bool valid = Format<Real>::is_valid(exponent);
  if (WarpTeam::rank() == 0 && (!valid || total == 0)) job.refuse_row(row, valid);
}

// Bound by the latency of its searches. A thread takes a draw.
template <class Stored>
__global__ void __launch_bounds__(kThreads) draw(Multinomial job, DeviceRandom random) {
  await_previous_kernel();
  if (job.reporter.step->halted) return;
  const Generator generator = random.begin_call();
  const int64_t at = global_thread();
  if (at < job.rows * job.draws)
    job.output.set(at, job.draw<Stored>(at / job.draws, generator(at)));
}

}  // namespace

Task plan_on_cuda(const Context& context, const Multinomial& job, DType dtype) {
  return visit_float(dtype, [&]<class Stored>(Stored) {
    const auto blocks = [](int64_t threads) { return ceil_div(threads, kThreads); };
    return in_turn(
        {launcher(sum_tiles<Stored>, blocks(job.rows * job.tiles * kWarp), kThreads, job),
         launcher(sum_rows<RealFor<Stored>>, blocks(job.rows * kWarp), kThreads, job),
         launcher(draw<Stored>, blocks(job.rows * job.draws), kThreads, job,
                  DeviceRandom(context))});
  });
}

}  // namespace stepwell::sampling
