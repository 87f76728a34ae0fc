#pragma once

#include <stepwell/plugin/hook_context.hpp>

namespace stepwell::numerics {

using namespace kit;

inline constexpr std::array kLossScaleOptions = {
    Option::number("scale", "65536", "The scale; where it starts, if it is dynamic.")
        .above(0)
        .at_most(1e30),
    Option::flag("dynamic", "true", "Back off after an overflow, and grow after good steps."),
    Option::number("growth_factor", "2", "What growing multiplies it by.").above(1).live(),
    Option::number("backoff_factor", "0.5", "What backing off multiplies it by.")
        .above(0)
        .below(1)
        .live(),
    Option::integer("growth_interval", "2000", "Good steps in a row before it grows.")
        .at_least(1)
        .live(),
    Option::integer("hysteresis", "1", "Overflows in a row before it backs off.")
        .at_least(1)
        .live(),
    Option::number("min_scale", "1", "The floor. An overflow there is like any other bad gradient.")
        .above(0)
        .live(),
};

// The caller's backward pass multiplies by *scale; the guard's multiplier divides by it again.
struct LossScale {
  // Lies over the numbers of the options from growth_factor on.
  struct Policy {
    double growth_factor, backoff_factor, growth_interval, hysteresis, min_scale;
  };
  static constexpr double kCeiling = 0x1p100;  // Zero gradients never overflow.

  float* scale;
  const Policy* policy;  // Null unless it is dynamic.
  int64_t* streak;       // Good steps in a row; or, if negative, overflows in a row.

  static bool is_dynamic(const std::optional<HookContext>& hook) {
    return hook && hook->option("dynamic").flag();
  }

  static void declare(const HookContext& guard) {
    const auto hook = guard.hook("loss_scale");
    const float start = hook ? static_cast<float>(hook->option("scale").number()) : 1;
    const uint32_t kept = is_dynamic(hook) ? SW_ROLE_SAVED | SW_ROLE_STAGED : 0;
    guard.provide("loss_scale", DType::f32, {}, kept | (hook ? SW_ROLE_METRIC : 0), &start);
    if (kept != 0) guard.provide("guard/loss_scale_streak", DType::i64, {}, kept);
  }

  static LossScale plan(const HookContext& guard) {
    const auto hook = guard.hook("loss_scale");
    auto* scale = guard.need("loss_scale").data<float>();
    if (!is_dynamic(hook)) return {scale, nullptr, nullptr};
    return {scale, reinterpret_cast<const Policy*>(hook->option("growth_factor").on_device()),
            guard.need("guard/loss_scale_streak").data<int64_t>()};
  }

  SW_INLINE bool can_back_off() const {
    return policy != nullptr && *scale > static_cast<float>(policy->min_scale);
  }

  SW_INLINE void observe(bool overflow) const {
    if (policy == nullptr) return;
    *streak = overflow ? lesser<int64_t>(*streak, 0) - 1 : greater<int64_t>(*streak, 0) + 1;
    const auto length = static_cast<double>(*streak);
    if (-length >= policy->hysteresis && can_back_off()) {
      *scale = static_cast<float>(greater(*scale * policy->backoff_factor, policy->min_scale));
    } else if (length >= policy->growth_interval) {
      *scale = static_cast<float>(lesser(*scale * policy->growth_factor, kCeiling));
      *streak = 0;
    }
  }
};

}  // namespace stepwell::numerics
