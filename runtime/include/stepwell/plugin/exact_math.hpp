// Functions that give the same bits on every device, which the libraries' own do not. They use
// only operations that IEEE 754 defines, and are good to about two units in the last place.
// Files that are compiled as FORMULAS divide approximately, and so do not get that promise.
#pragma once

#include <numbers>
#include <stepwell/scalar.hpp>

namespace stepwell::kit::exact {

// c0 + c1 x + c2 x^2 + ...
template <class... Higher>
SW_INLINE float polynomial(float x, double c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return static_cast<float>(c0);
  } else {
    return std::fma(polynomial(x, higher...), x, static_cast<float>(c0));
  }
}

// 2^x for x <= 0. It is exactly 1 at 0, and 0 below -125; a NaN stays one.
SW_INLINE float exp2(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float shifted = x + kRounder;
  const float t = (x - (shifted - kRounder)) * std::numbers::ln2_v<float>;
  const float fraction =
      polynomial(t, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
  const auto scaled =
      bit_cast<float>(bit_cast<uint32_t>(fraction) + (bit_cast<uint32_t>(shifted) << 23));
  return x >= -125 ? scaled : x < -125 ? 0 : x;
}

// -log(u) for u in (0, 1), given also as `rest`, 1 - u, which has the digits when u is near 1.
SW_INLINE float negative_log(float u, float rest) {
  // u = m 2^e with m within a factor sqrt(2) of one, and log(m) = 2 atanh((m - 1) / (m + 1)).
  const int32_t e =
      (bit_cast<int32_t>(u) - bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const float below_one = e == 0 ? rest : 1 - bit_cast<float>(bit_cast<int32_t>(u) - e * (1 << 23));
  const float s = below_one / (2 - below_one);
  const float series = s * polynomial(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9);
  return std::fma(static_cast<float>(-e), std::numbers::ln2_v<float>, series);
}

struct Direction {
  float x, y;
};

// The cosine and sine of turn / 2^32 of a full circle.
SW_INLINE Direction direction(uint32_t turn) {
  const uint32_t quadrant = (turn + (1U << 29)) >> 30;
  const float t = static_cast<float>(static_cast<int32_t>(turn - (quadrant << 30))) *
                  (std::numbers::pi_v<float> * 0x1p-31F);
  const float cosine = polynomial(t * t, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320);
  const float sine = t * polynomial(t * t, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880);
  const float sign = quadrant >= 2 ? -1 : 1;
  return {sign * (quadrant % 2 == 0 ? cosine : -sine), sign * (quadrant % 2 == 0 ? sine : cosine)};
}

}  // namespace stepwell::kit::exact
