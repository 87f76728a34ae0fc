// Draws without replacement, as a race. Category i arrives at time E / weight, with E exponential.
// The order of arrival is the order of successive draws, so the first k are the answer.
#pragma once

#include <stepwell/plugin/distributions.hpp>

#include "draws.hpp"

namespace stepwell::sampling {

// A key is weight / E as a float of 12 bits of exponent and 20 of mantissa. The largest wins.
inline constexpr int kKeyMantissa = 20;
inline constexpr int kOctaves = 1 << (32 - kKeyMantissa);
inline constexpr uint32_t kNeverDrawn = 0, kInvalid = UINT32_MAX;

template <class Real>
SW_INLINE uint32_t key_of(Real weight, float time) {
  using Layout = Format<Real>;
  const auto [bits, exponent] = Layout::lifted(Layout::bits(weight));
  const auto fraction = static_cast<uint32_t>(bits >> (Layout::kMantissa - 23)) & 0x7fffff;
  const uint32_t quotient =
      bit_cast<uint32_t>(bit_cast<float>(fraction | 0x3f800000) * exact::reciprocal(time)) >>
      (23 - kKeyMantissa);
  return !Layout::is_valid(exponent) ? kInvalid
         : exponent == 0             ? kNeverDrawn
                                     : quotient + (exponent << kKeyMantissa);
}

struct alignas(16) Runner {
  uint32_t key;
  int64_t category;

  // Within a row. Ties go to the lower index.
  SW_INLINE bool beats(const Runner& other) const {
    return (key > other.key) | ((key == other.key) & (category < other.category));
  }
};

struct Race {
  // A word below this gives one of the earliest times, for which 32 bits are too coarse.
  static constexpr uint32_t kEarly = 1 << 20;

  Draws draws;
  int64_t quads;  // In a row. Each four neighbours share one Philox counter.

  SW_INLINE int64_t counter(int64_t row, int64_t category) const {
    return row * quads + category / 4;
  }

  SW_INLINE float refined_time(const Generator& generator, int64_t row, int64_t category,
                               uint32_t word) const {
    const RandomBits more = generator(counter(row, category) | uint64_t{1} << 63);
    const uint32_t extra = category % 4 == 0   ? more.words[0]
                           : category % 4 == 1 ? more.words[1]
                           : category % 4 == 2 ? more.words[2]
                                               : more.words[3];
    return exponential(word, (static_cast<float>(extra) + 0.5F) * 0x1p-32F);
  }
};

Task plan_on_cuda(const Context& context, const Race& race);

}  // namespace stepwell::sampling
