#pragma once

#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/plugin.hpp>

#include "mass.hpp"

namespace stepwell::sampling {

// Draws with replacement, in three passes: sum each tile, sum each row's tiles, then search.
struct Multinomial {
  const void* weights;
  int64_t rows, categories, row_stride, draws, tiles;
  int headroom;
  Indices output;
  uint32_t* exponents;   // [rows, tiles]
  uint64_t* group_sums;  // [rows, tiles, kGroupsPerTile], running within each tile.
  uint64_t* tile_sums;   // [rows, tiles], running within each row.
  Reporter reporter;
  int32_t bad_weight, no_weight;

  template <class Stored>
  SW_INLINE void load_group(int64_t row, int64_t first, RealFor<Stored>* values) const {
    const Stored* from = static_cast<const Stored*>(weights) + row * row_stride;
    SW_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      values[i] = first + i < categories ? convert<RealFor<Stored>>(from[first + i]) : 0;
    }
  }

  SW_INLINE uint64_t tile_mass(int64_t tile) const {
    return group_sums[(tile + 1) * kGroupsPerTile - 1];
  }

  // A row that cannot be drawn from has a total of zero, and gives index 0.
  SW_INLINE void refuse_row(int64_t row, bool valid) const {
    tile_sums[(row + 1) * tiles - 1] = 0;
    reporter.report(message(SW_RECORD_FAULT, valid ? no_weight : bad_weight, row));
  }

  template <class Stored>
  SW_INLINE int64_t draw(int64_t row, const RandomBits& bits) const {
    using Real = RealFor<Stored>;
    const uint64_t* row_sums = tile_sums + row * tiles;
    const uint64_t total = row_sums[tiles - 1];
    if (total == 0) return 0;
    const int64_t tile = first_above(row_sums, tiles, uniform_below(bits.first(), total));

    const uint64_t* sums = group_sums + (row * tiles + tile) * kGroupsPerTile;
    const uint64_t target = uniform_below(bits.second(), sums[kGroupsPerTile - 1]);
    const int64_t group = first_above(sums, kGroupsPerTile, target);

    const int64_t first = tile * kTile + group * kGroup;
    Real values[kGroup];
    load_group<Stored>(row, first, values);
    return first + place_in_group(values, MassScale<Real>(exponents[row * tiles + tile]),
                                  target - (group > 0 ? sums[group - 1] : 0));
  }
};

void add_multinomial(Plugin& plugin);
Task plan_on_cuda(const Context& context, const Multinomial& job, DType dtype);

}  // namespace stepwell::sampling
