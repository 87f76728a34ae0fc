#pragma once

#include <stepwell/plugin/hook_context.hpp>

namespace stepwell::numerics {

using namespace kit;

inline constexpr std::array kSpikeOptions = {
    Option::number("threshold", "6", "Deviations above the recent mean log norm that make a spike.")
        .above(0)
        .live(),
    Option::integer("window", "128", "About how many recent steps count.").at_least(2).live(),
    Option::integer("warmup", "32", "Steps to watch before skipping any.").at_least(2).live(),
};

// Finds gradient norms that are outliers against a running mean and variance of their logarithm.
struct SpikeFilter {
  // Lies over the numbers of the options.
  struct Policy {
    double threshold, window, warmup;
  };
  struct History {
    double count, mean, variance;
  };
  // Norms that hardly vary must not make a spike of every wobble.
  static constexpr double kLeastDeviation = 0.05;

  const Policy* policy;  // Null if there is no such hook.
  History* history;

  static void declare(const HookContext& guard) {
    if (!guard.hook("skip_spikes")) return;
    guard.provide("guard/recent_norms", DType::f64, {3}, SW_ROLE_SAVED | SW_ROLE_STAGED);
  }

  static SpikeFilter plan(const HookContext& guard) {
    const auto hook = guard.hook("skip_spikes");
    if (!hook) return {};
    return {reinterpret_cast<const Policy*>(hook->option("threshold").on_device()),
            guard.need("guard/recent_norms").data<History>()};
  }

  // A spike is remembered as a norm at the limit: one barely moves it, but a lasting rise does.
  SW_INLINE bool is_spike(double norm) const {
    if (policy == nullptr || norm == 0) return false;
    const double limit = policy->threshold * greater(std::sqrt(history->variance), kLeastDeviation);
    const double distance = std::log(norm) - history->mean;
    const bool spike = history->count >= policy->warmup && distance > limit;
    const double counted = spike ? limit : distance;
    history->count += 1;
    const double take = 1 / lesser(history->count, policy->window);
    history->mean += take * counted;
    history->variance = (1 - take) * (history->variance + take * counted * counted);
    return spike;
  }
};

}  // namespace stepwell::numerics
