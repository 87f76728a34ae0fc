#pragma once

#include <stepwell/plugin/plugin.hpp>

#include "axes.hpp"

namespace stepwell::numerics {

// The outputs of the statistics op: a row in each for every input.
struct Summary {
  int64_t* counts;
  int32_t count_columns;
  void* values;
  DType value_dtype;
  int32_t value_columns;
  float* shares;       // May be null.
  const Axes* orders;  // From each input's memory order to row-major order; null if they agree.

  SW_INLINE void write(int32_t row, const Statistics& found) const {
    int64_t* its_counts = counts + int64_t{row} * count_columns;
    its_counts[0] = found.nans;
    its_counts[1] = found.infs;
    its_counts[2] = found.zeros;
    if (count_columns > 3) {
      const int64_t first = found.first_nonfinite;
      its_counts[3] = found.nonfinite() == 0 ? -1
                      : orders != nullptr    ? orders[row].locate(first).to
                                             : first;
    }
    const auto put = [&](int column, double value) {
      write_float(values, value_dtype, int64_t{row} * value_columns + column,
                  found.finite() > 0 ? value : NAN);
    };
    put(0, found.max);
    put(1, found.min);
    put(2, found.mean());
    if (value_columns > 3) put(3, found.norm());
    if (shares == nullptr) return;
    const auto all = static_cast<double>(greater<int64_t>(found.count, 1));
    shares[2 * int64_t{row}] = static_cast<float>(static_cast<double>(found.overflows) / all);
    shares[2 * int64_t{row} + 1] = static_cast<float>(static_cast<double>(found.underflows) / all);
  }
};

void add_statistics(kit::Plugin& plugin);

}  // namespace stepwell::numerics
