#pragma once

#include <stepwell/scalar.hpp>

namespace stepwell {

// The statistics record, and the one definition of how two merge. `Statistics{}` is the empty set.
struct Statistics : sw_statistics {
  // Sums of values beyond 2^400, or below 2^-400, are kept in units that bring them near to one.
  static constexpr int kExtremeExponent = 600;

  SW_INLINE static Statistics of(double value, int64_t index) {
    Statistics one{};
    one.count = 1;
    one.nans = value != value;
    one.infs = std::fabs(value) == INFINITY;
    one.zeros = value == 0;
    one.first_nonfinite = index;
    if (one.nonfinite() != 0) return one;
    if (std::fabs(value) > 0x1p400) one.exponent = kExtremeExponent;
    if (std::fabs(value) < 0x1p-400 && value != 0) one.exponent = -kExtremeExponent;
    one.min = one.max = value;
    one.sum = value * unit(-one.exponent);
    one.squares = one.sum * one.sum;
    return one;
  }

  SW_INLINE int64_t nonfinite() const { return nans + infs; }
  SW_INLINE int64_t finite() const { return count - nonfinite(); }
  SW_INLINE double largest_magnitude() const { return greater(-min, max); }
  SW_INLINE double mean() const { return unscaled(sum / static_cast<double>(finite())); }
  SW_INLINE double norm() const { return unscaled(std::sqrt(squares)); }
  SW_INLINE double sum_of_squares() const { return unscaled(unscaled(squares)); }

  SW_INLINE friend Statistics operator+(Statistics a, Statistics b) {
    if (a.exponent != b.exponent) {
      const bool follow_a = b.squares == 0 || (a.squares != 0 && a.exponent > b.exponent);
      const int64_t common = follow_a ? a.exponent : b.exponent;
      a.rescale(common);
      b.rescale(common);
    }
    if (b.nonfinite() != 0 && (a.nonfinite() == 0 || b.first_nonfinite < a.first_nonfinite)) {
      a.first_nonfinite = b.first_nonfinite;
    }
    if (b.finite() != 0) {
      a.min = a.finite() == 0 ? b.min : lesser(a.min, b.min);
      a.max = a.finite() == 0 ? b.max : greater(a.max, b.max);
    }
    a.count += b.count;
    a.nans += b.nans;
    a.infs += b.infs;
    a.zeros += b.zeros;
    a.overflows += b.overflows;
    a.underflows += b.underflows;
    a.sum += b.sum;
    a.squares += b.squares;
    return a;
  }

 private:
  SW_INLINE static double unit(int64_t exponent) {
    return exponent == 0 ? 1 : exponent > 0 ? 0x1p600 : 0x1p-600;
  }
  SW_INLINE double unscaled(double value) const { return value * unit(exponent); }
  // Only empty sums move to a smaller unit, and nothing is left of one that moves up two.
  SW_INLINE void rescale(int64_t to) {
    const double factor = to == exponent ? 1 : to == exponent + kExtremeExponent ? 0x1p-600 : 0;
    sum *= factor;
    squares = squares * factor * factor;
    exponent = to;
  }
};

}  // namespace stepwell
