// Weights as integer masses. Integer sums are exact in any order, so a draw does not depend on the
// device, the launch shape or the number of threads.
//
// A row is cut into tiles, and a tile into groups. Masses are relative to their tile's largest
// weight, so one read of the weights is enough. A draw spends 64 random bits on the tile and 64
// more on the place within it.
#pragma once

#include <stepwell/plugin/random.hpp>
#include <stepwell/scalar.hpp>

namespace stepwell::sampling {

using namespace kit;

inline constexpr int kGroup = 8;
inline constexpr int kGroupsPerTile = 32;
inline constexpr int kTile = kGroup * kGroupsPerTile;

// A tile's largest weight has a mass below 2^(kMassBits + 1), so a tile's is below 2^62.
inline constexpr int kMassBits = 53;

// Exponents are biased as in IEEE 754, so that of an all-zero tile is the least.
template <class Real>
struct Format {
  static constexpr int kMantissa = sizeof(Real) == 4 ? 23 : 52;
  static constexpr int kBias = sizeof(Real) == 4 ? 127 : 1023;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

  // Above every valid weight's for a NaN, an Inf or a negative. Adding zero makes -0 into 0.
  SW_INLINE static uint32_t exponent(Real weight) {
    return static_cast<uint32_t>(bit_cast<Bits>(weight + Real{0}) >> kMantissa);
  }
  SW_INLINE static bool is_valid(uint32_t exponent) { return exponent <= 2 * kBias; }
  SW_INLINE static Real power_of_two(int power) {
    return bit_cast<Real>(static_cast<Bits>(power + kBias) << kMantissa);
  }
};

// Turns the weights of a tile into masses. The scale is in two halves, as it may not fit in one.
template <class Real>
class MassScale {
 public:
  SW_INLINE explicit MassScale(uint32_t exponent) {
    const int power = kMassBits + Format<Real>::kBias - static_cast<int>(exponent);
    first_ = Format<Real>::power_of_two(power / 2);
    second_ = Format<Real>::power_of_two(power - power / 2);
  }
  SW_INLINE uint64_t operator()(Real weight) const {
    return static_cast<uint64_t>(static_cast<int64_t>(weight * first_ * second_));
  }

 private:
  Real first_, second_;
};

// How far a row's tile masses are shifted down, so that their sum stays below 2^63.
inline int headroom_for(int64_t tiles) {
  int bits = 0;
  while ((int64_t{2} << bits) < tiles) ++bits;
  return bits;
}

// A tile's mass in the units of its row.
SW_INLINE uint64_t in_row_units(uint64_t mass, uint32_t exponent, uint32_t row_exponent,
                                int headroom) {
  return mass >> lesser<uint32_t>(row_exponent - exponent + headroom, 63);
}

// The first of `count` running sums that is above `target`. The last one is.
SW_INLINE int64_t first_above(const uint64_t* sums, int64_t count, uint64_t target) {
  const uint64_t* low = sums;
  while (count > 1) {
    const int64_t half = count / 2;
    low += low[half - 1] <= target ? half : 0;
    count -= half;
  }
  return low - sums;
}

// The element of a group in which its running mass passes `target`.
template <class Real>
SW_INLINE int place_in_group(const Real* weights, MassScale<Real> scale, uint64_t target) {
  int place = 0;
  uint64_t sum = 0;
  SW_UNROLL
  for (int i = 0; i < kGroup - 1; ++i) {
    sum += scale(weights[i]);
    place += sum <= target ? 1 : 0;
  }
  return place;
}

}  // namespace stepwell::sampling
