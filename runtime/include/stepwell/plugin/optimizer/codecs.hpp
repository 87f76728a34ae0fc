// How one fp32 value is kept in fewer bits.
#pragma once

#include <stepwell/scalar.hpp>

namespace stepwell::kit {

// Randomness for rounding one element. `salt` is a fresh Philox word for each parameter and step,
// and is only permuted, so an element's noise is uniform, and independent from step to step.
struct Noise {
  uint32_t bits;

  SW_INLINE static Noise of(uint32_t salt, uint32_t element) {
    const uint32_t mixed = (salt + element) * 0x9e3779b1U;
    return {mixed ^ mixed >> 15};
  }
  // Sixteen bits for each thing that is rounded.
  SW_INLINE uint32_t for_use(uint32_t use) const {
    return bits * (0x85ebca6bU + use * 0x4f1bbcdcU) >> 16;
  }
  // The same, from just above -1/2 to 1/2.
  SW_INLINE float offset(uint32_t use) const {
    return bit_cast<float>(0x43000000U | for_use(use)) - (128.5F - 0x1p-16F);  // 128 + bits / 2^16
  }
};

// Rounds up or down, so that the result is right on average.
template <class Half>
SW_INLINE Half round_stochastically(float value, Noise noise, uint32_t use) {
  constexpr int kDropped = std::is_same_v<Half, BFloat16> ? 16 : 13;
  const uint32_t nudged = bit_cast<uint32_t>(value) + (noise.for_use(use) >> (16 - kDropped));
  float rounded = bit_cast<float>(nudged >> kDropped << kDropped);
  if (kDropped == 13 && std::fabs(value) < 0x1p-14F) rounded = value + noise.offset(use) * 0x1p-24F;
  return Half::nearest(value != value ? value : rounded);
}

// An fp32 master as a bf16 weight and 16 more bits. The weight is the nearest, with ties away from
// zero, so the low half of the master is also its signed distance from the weight.
struct SplitMaster {
  SW_INLINE static BFloat16 weight(float master) {
    const uint32_t rounded = (bit_cast<uint32_t>(master) + 0x8000) >> 16;
    return {static_cast<uint16_t>(master != master ? 0x7fff : rounded)};
  }
  SW_INLINE static int16_t remainder(float master) {
    return static_cast<int16_t>(bit_cast<uint32_t>(master));
  }
  // If the caller wrote a zero or an Inf over the weight, the old remainder would make it a NaN.
  SW_INLINE static float join(float weight, int16_t remainder) {
    const auto master = bit_cast<float>(bit_cast<uint32_t>(weight) + int32_t{remainder});
    return weight != 0 && std::fabs(weight) < INFINITY ? master : weight;
  }
};

// Between floats and bytes by way of the low bits of a large float: on a GPU the conversion
// instructions would be the bottleneck.
struct Byte {
  static constexpr float kBias = 0x1.8p23F;

  SW_INLINE static uint8_t nearest(float value) {
    return static_cast<uint8_t>(bit_cast<uint32_t>(value + kBias));
  }
  SW_INLINE static float value(uint8_t byte, bool is_signed) {
    const uint32_t flip = is_signed ? 0x80 : 0;
    return bit_cast<float>((bit_cast<uint32_t>(kBias) | flip) ^ byte) -
           (kBias + static_cast<float>(flip));
  }
};

// What a 16-bit weight leaves of its master, in 256ths of the weight's last place.
template <class Half>
struct ByteRemainder {
  SW_INLINE static uint8_t of(float master, float weight, float offset) {
    const auto per_unit = bit_cast<float>(0x7f000000 - bit_cast<uint32_t>(unit(weight)));
    return Byte::nearest(
        lesser(greater(multiply_add(master - weight, per_unit, offset), -127.0F), 127.0F));
  }
  SW_INLINE static float join(float weight, uint8_t remainder) {
    return multiply_add(Byte::value(remainder, true), unit(weight), weight);
  }

 private:
  SW_INLINE static float unit(float weight) {
    constexpr bool kBrain = std::is_same_v<Half, BFloat16>;
    const auto binade = bit_cast<float>(bit_cast<uint32_t>(weight) & 0x7f800000);
    return greater(binade, kBrain ? 0x1p-100F : 0x1p-14F) * (kBrain ? 0x1p-15F : 0x1p-18F);
  }
};

// A moment as its square root, in multiples of a unit that its block shares. The root spends the
// levels on small values; random rounding lets a slow average move by less than one level.
struct ByteMoment {
  // Units have three bits of mantissa, so a block's unit seldom changes and re-rounds the block.
  SW_INLINE static BFloat16 unit(float largest, bool is_signed) {
    const float exact = greater(root(largest) * (1 / levels(is_signed)), 0x1p-60F);
    return {static_cast<uint16_t>((bit_cast<uint32_t>(exact) + 0xfffff) >> 20 << 4)};
  }
  SW_INLINE static uint8_t of(float value, float per_unit, float offset, bool is_signed) {
    const float level =
        lesser(multiply_add(root(std::fabs(value)), per_unit, offset), levels(is_signed));
    // A second moment is a divisor: it never rounds down to zero.
    return Byte::nearest(is_signed ? std::copysign(level, value)
                                   : greater(level, value > 0 ? 1.0F : 0.0F));
  }
  SW_INLINE static float value(uint8_t byte, float unit, bool is_signed) {
    const float root = Byte::value(byte, is_signed) * unit;
    return root * std::fabs(root);
  }

 private:
  SW_INLINE static float levels(bool is_signed) { return is_signed ? 127.0F : 255.0F; }
  SW_INLINE static float root(float value) {
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return std::sqrt(value);
#endif
  }
};

}  // namespace stepwell::kit
