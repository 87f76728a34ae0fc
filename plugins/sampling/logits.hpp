// From logits to weights, of which the largest in each row is one, with top-k, top-p and min-p.
//
// Top-k and top-p are the same cut: going from the largest weight down, and from the lowest index
// among equals, keep each one while the measure of those before it is short of a goal. The measure
// is a count for one, and an integer mass for the other. A histogram finds the bin in which the
// goal is reached, and only that bin's weights are put in order.
#pragma once

#include <stepwell/plugin/exact_math.hpp>

#include "draws.hpp"

namespace stepwell::sampling {

inline constexpr int kBins = 1024;  // 32 to an octave, downward from one. The last has the rest.
inline constexpr uint32_t kBitsOfOne = 0x3f800000;

// A weight and its index as one number: the larger comes first.
using Place = uint64_t;
SW_INLINE Place place_of(float weight, int64_t category) {
  return uint64_t{bit_cast<uint32_t>(weight)} << 32 | ~static_cast<uint32_t>(category);
}
SW_INLINE float weight_of(Place place) {
  return bit_cast<float>(static_cast<uint32_t>(place >> 32));
}
SW_INLINE int64_t category_of(Place place) { return ~static_cast<uint32_t>(place); }

struct Filter {
  enum class Cut { none, count, mass };

  Rows source;
  const float* peaks;  // Each row's largest logit; null if the source is weights already.
  float to_octaves;    // log2(e) / temperature
  float* weights;      // The result, contiguous.
  float least;         // min-p

  Cut cut;
  double goal;  // k or p
  float mass_of_one;
  unsigned long long* bins;  // [rows, kBins], zero between calls.
  Place* undecided;          // [rows, categories]

  // Where a row's goal is reached.
  struct Boundary {
    uint64_t rest;  // Of the goal, at the start of the bin.
    uint32_t undecided;
  };
  Boundary* boundaries;

  SW_INLINE float peak(int64_t row) const { return peaks != nullptr ? peaks[row] : 0; }
  SW_INLINE float weight(float value, float peak) const {
    return peaks != nullptr ? exact::exp2((value - peak) * to_octaves) : value;
  }
  // A NaN is in no bin and is always kept, so that the draw refuses its row.
  SW_INLINE static int bin(float weight) {
    return weight > 0 ? static_cast<int>(lesser<uint32_t>(
                            (kBitsOfOne - bit_cast<uint32_t>(weight)) >> 18, kBins - 1))
                      : -1;
  }
  SW_INLINE uint64_t measure(float weight) const {
    return cut == Cut::count ? 1 : static_cast<int64_t>(weight * mass_of_one);
  }
  SW_INLINE uint64_t goal_for(uint64_t total) const {
    const double wanted = cut == Cut::count ? goal : std::ceil(goal * static_cast<double>(total));
    return lesser(static_cast<uint64_t>(wanted), total);
  }
  SW_INLINE float kept(float weight) const { return weight < least ? 0 : weight; }
};

Task plan_on_cuda(const Context& context, const Filter& filter);

}  // namespace stepwell::sampling
