// Top-k and top-p are the same cut: going from the largest weight down, keep each one while the
// measure of those before it is short of a goal. The measure is a count for one, and an integer
// mass for the other. A histogram finds the bin in which the goal is reached, and only that bin's
// weights are put in order.
#pragma once

#include "draws.hpp"

namespace stepwell::sampling {

inline constexpr int kBinBits = 5;  // For each octave.
inline constexpr int kBins = 1024;  // Downward from one. The last has the rest.

struct Cut {
  // A mass has this many digits, so that a slab's share of a bin adds up in 32 bits.
  static constexpr int kDigits = 19;
  static_assert(uint64_t{kSlab} << kDigits <= uint64_t{1} << 32);

  Rows source;  // With the sieve of the cuts before it.
  bool counts;
  double goal;       // k or p
  int32_t octaves;   // Below this many, masses lose a digit for each octave.
  Place* undecided;  // [rows, categories]
  Place* lasts;      // The result.
  // With these, and all octaves, a count takes the same instructions as a mass.
  int32_t fraction_mask = counts ? 0 : 0x7fffff;
  int32_t leading_one = 1 << (counts ? 24 - kDigits : 23);

  // Zeros and NaNs are in none.
  SW_INLINE static int bin(float weight) {
    const auto level = [](float value) { return bit_cast<int32_t>(value) >> (23 - kBinBits); };
    return weight > 0 ? lesser(level(1) - level(weight), kBins - 1) : -1;
  }

  // A measure is units(weight) << shift(its bin).
  SW_INLINE uint32_t units(float weight) const {
    const auto bits = bit_cast<int32_t>(weight);
    const int dropped = greater(127 - octaves - (bits >> 23), 0) + 24 - kDigits;
    return ((bits & fraction_mask) | leading_one) >> lesser(dropped, 31);
  }
  SW_INLINE int shift(int bin) const {
    return counts ? 0 : greater(octaves - ceil_div(bin, 1 << kBinBits), 0);
  }
  SW_INLINE uint64_t measure(Place place) const {
    return uint64_t{units(weight_of(place))} << shift(bin(weight_of(place)));
  }

  // It is zero only for a row that will be refused.
  SW_INLINE uint64_t goal_for(uint64_t total) const {
    const double wanted = counts ? goal : std::ceil(goal * static_cast<double>(total));
    return lesser(static_cast<uint64_t>(wanted), total);
  }
};

Task plan_on_cuda(const Context& context, const Cut& cut);

}  // namespace stepwell::sampling
