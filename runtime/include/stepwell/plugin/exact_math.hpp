// Functions that give the same bits on every device, which the libraries' own do not. They use
// only sums and products as IEEE 754 defines them, and are good to a few units in the last place.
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

// 1 / x for a normal x below 2^125, by Newton's method: no branch, unlike a GPU's exact division.
SW_INLINE float reciprocal(float x) {
  const auto improved = [x](float guess) {
    return std::fma(guess, std::fma(-x, guess, 1.0F), guess);
  };
  return improved(improved(improved(bit_cast<float>(0x7ef311c7 - bit_cast<uint32_t>(x)))));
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
  // u = m 2^e with m within a factor sqrt(2) of one.
  const int32_t e =
      (bit_cast<int32_t>(u) - bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const float below_one = e == 0 ? rest : 1 - bit_cast<float>(bit_cast<int32_t>(u) - e * (1 << 23));
  // -log(1 - b) / b, interpolated at Chebyshev nodes.
  const float series =
      below_one * polynomial(below_one, 1, 0.499999971, 0.333336706, 0.250011477, 0.199720497,
                             0.165884885, 0.148347868, 0.14159647, 0.0878726553);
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
