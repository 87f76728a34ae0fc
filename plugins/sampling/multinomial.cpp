#include "multinomial.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {
namespace {

template <class Stored>
void sum_tile(const Multinomial& job, int64_t tile) {
  using Real = RealFor<Stored>;
  Real values[kTile];
  for (int at = 0; at < kTile; at += kGroup) {
    job.load_group<Stored>(tile / job.tiles, tile % job.tiles * kTile + at, values + at);
  }
  uint32_t exponent = 0;
  for (const Real value : values) exponent = greater(exponent, Format<Real>::exponent(value));
  job.exponents[tile] = exponent;
  if (!Format<Real>::is_valid(exponent)) return;
  const MassScale<Real> scale(exponent);
  uint64_t sum = 0;
  for (int group = 0; group < kGroupsPerTile; ++group) {
    for (int i = 0; i < kGroup; ++i) sum += scale(values[group * kGroup + i]);
    job.group_sums[tile * kGroupsPerTile + group] = sum;
  }
}

template <class Real>
void sum_row(const Multinomial& job, int64_t row) {
  const int64_t first = row * job.tiles;
  const uint32_t exponent =
      *std::max_element(job.exponents + first, job.exponents + first + job.tiles);
  if (!Format<Real>::is_valid(exponent)) return job.refuse_row(row, false);
  uint64_t sum = 0;
  for (int64_t tile = first; tile < first + job.tiles; ++tile) {
    sum += in_row_units(job.tile_mass(tile), job.exponents[tile], exponent, job.headroom);
    job.tile_sums[tile] = sum;
  }
  if (sum == 0) job.refuse_row(row, true);
}

template <class Stored>
Task plan_on_cpu(const Context& context, const Multinomial& job) {
  constexpr int64_t kTilesPerPiece = 64;
  constexpr int64_t kRowsPerPiece = 256;
  constexpr int64_t kDrawsPerPiece = 2048;
  return [=, random = context.random()](Stream) {
    if (job.reporter.step->halted != 0) return;
    const Generator generator = next_call(random);
    parallel_each(context, job.rows * job.tiles, kTilesPerPiece,
                  [&](int64_t tile) { sum_tile<Stored>(job, tile); });
    parallel_each(context, job.rows, kRowsPerPiece,
                  [&](int64_t row) { sum_row<RealFor<Stored>>(job, row); });
    parallel_each(context, job.rows * job.draws, kDrawsPerPiece, [&](int64_t at) {
      job.output.set(at, job.draw<Stored>(at / job.draws, generator(at)));
    });
  };
}

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 1 && operands.outputs.size() == 1,
          "takes weights, and gives indices");
  const Tensor& weights = operands.inputs[0];
  const Tensor& output = operands.outputs[0];
  require(weights.rank() == 2 && output.rank() == 2 && weights.size(0) == output.size(0),
          "takes weights [rows, n] and gives indices [rows, k], not ", weights, " and ", output);
  require(weights.size(1) > 0, "needs at least one category");
  require(weights.is_contiguous(1), "each row of the weights must be contiguous");
  require(context.option("replacement").flag(), "draws only with replacement");

  const int64_t rows = weights.size(0);
  const int64_t tiles = ceil_div(weights.size(1), kTile);
  const Multinomial job{weights.data(),
                        rows,
                        weights.size(1),
                        weights.stride(0),
                        output.size(1),
                        tiles,
                        headroom_for(tiles),
                        Indices(output, "the output", weights.size(1)),
                        context.allocate<uint32_t>(rows * tiles),
                        context.allocate<uint64_t>(rows * tiles * kGroupsPerTile),
                        context.allocate<uint64_t>(rows * tiles),
                        context.reporter(),
                        context.label("row {0} has a weight that is negative, NaN or Inf"),
                        context.label("row {0} has no weight above zero")};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, job, weights.dtype());
  }
  return visit_float(weights.dtype(),
                     [&]<class Stored>(Stored) { return plan_on_cpu<Stored>(context, job); });
}

}  // namespace

void add_multinomial(Plugin& plugin) {
  plugin.op({"multinomial",
             "weights [rows, n] -> indices [rows, k], each drawn in proportion to its weight.",
             {Option::flag("replacement", Option::kRequired, "Whether an index can repeat."),
              kRandomName}},
            kFloatDTypes, plan);
}

}  // namespace stepwell::sampling
