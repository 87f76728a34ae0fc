#pragma once

#include <stepwell/abi.h>

#include <utility>

namespace stepwell {

// A key that sorts tensors as a step computes them: values, probes, metrics, gradients from the
// last parameter to the first, then weights.
inline std::pair<int, int32_t> execution_order(const sw_named* named) {
  const auto is = [&](uint32_t role) { return (named->roles & role) != 0; };
  if (is(SW_ROLE_WEIGHT)) return {4, named->id};
  if (is(SW_ROLE_GRADIENT)) return {3, -named->id};
  return {is(SW_ROLE_METRIC) ? 2 : is(SW_ROLE_PROBE) ? 1 : 0, named->id};
}

}  // namespace stepwell
