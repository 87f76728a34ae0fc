// From the words of a Generator to numbers, with the same bits on every device.
#pragma once

#include <stepwell/plugin/exact_math.hpp>
#include <stepwell/plugin/random.hpp>

namespace stepwell::kit {

// In [0, 1).
SW_INLINE float uniform(uint32_t word) {
  return static_cast<float>(static_cast<int32_t>(word >> 8)) * 0x1p-24F;
}

SW_INLINE bool bernoulli(uint32_t word, double probability) { return word < probability * 0x1p32; }

// With mean one, and never zero. Small words give small results, to which `fraction`, in (0, 1),
// adds digits.
SW_INLINE float exponential(uint32_t word, float fraction = 0.5F) {
  return exact::negative_log((static_cast<float>(~word) + 0.5F) * 0x1p-32F,
                             (static_cast<float>(word) + fraction) * 0x1p-32F);
}

// Two independent standard normals, by Box and Muller's transform. They reach 6.7. In FORMULAS,
// whose roots are approximate on the GPU, the last bit may differ between devices.
SW_INLINE exact::Direction normal_pair(uint32_t first, uint32_t second) {
  const float radius = std::sqrt(2 * exponential(first));
  const exact::Direction unit = exact::direction(second);
  return {radius * unit.x, radius * unit.y};
}

}  // namespace stepwell::kit
