// From logits to weights, of which the largest in each row is one. Top-k, top-p and min-p each keep
// the weights from the largest down to some last one, so together they are one number for each row.
#pragma once

#include <stepwell/plugin/exact_math.hpp>

namespace stepwell::sampling {

// A weight and its index as one number. The larger comes first, and of equals the lower index.
using Place = uint64_t;

SW_INLINE Place place_of(float weight, int64_t category) {
  return uint64_t{bit_cast<uint32_t>(weight)} << 32 | ~static_cast<uint32_t>(category);
}
SW_INLINE float weight_of(Place place) {
  return bit_cast<float>(static_cast<uint32_t>(place >> 32));
}

struct RowSieve {
  float peak, to_octaves;
  Place last;

  // A NaN is always kept, so that the draw refuses its row.
  SW_INLINE float operator()(float logit, int64_t category) const {
    const float weight = kit::exact::exp2((logit - peak) * to_octaves);
    return place_of(weight, category) >= last ? weight : 0;
  }
};

struct Sieve {
  const float* peaks = nullptr;  // Each row's largest logit; null if the rows are weights.
  float to_octaves = 0;          // log2(e) / temperature
  const Place* lasts = nullptr;  // Of each row, if there was a cut.
  Place least = 0;               // Of all rows.

  SW_INLINE RowSieve of_row(int64_t row) const {
    return {peaks[row], to_octaves, greater(least, lasts != nullptr ? lasts[row] : 0)};
  }
};

}  // namespace stepwell::sampling
