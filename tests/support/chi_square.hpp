#pragma once

#include <numeric>

#include "support/numbers.hpp"

namespace test {

// How many standard deviations the counts' chi-square is above its mean, by Wilson and Hilferty's
// cube root. Neighbouring cells are pooled until each expects 20. A draw of a zero weight is Inf.
inline double misfit(const Values& counts, const Values& weights) {
  const double scale = std::accumulate(counts.begin(), counts.end(), 0.0) /
                       std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<std::pair<double, double>> cells(1);
  for (size_t i = 0; i < counts.size(); ++i) {
    if (weights[i] == 0 && counts[i] != 0) return INFINITY;
    if (cells.back().second >= 20) cells.emplace_back();
    cells.back().first += counts[i];
    cells.back().second += weights[i] * scale;
  }
  double chi_square = 0;
  for (const auto& [found, expected] : cells)
    chi_square += expected > 0 ? std::pow(found - expected, 2) / expected : 0;
  const double freedom = std::max(1.0, static_cast<double>(cells.size()) - 1);
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(chi_square / freedom) - (1 - variance)) / std::sqrt(variance);
}

inline constexpr double kMisfitLimit = 4;

inline Values histogram(const Values& indices, size_t size) {
  Values counts(size);
  for (const double index : indices) ++counts.at(static_cast<int64_t>(index));
  return counts;
}

}  // namespace test
