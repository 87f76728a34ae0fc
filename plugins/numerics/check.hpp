// The policy of check_numerics, applied on the device so that it holds under replay.
#pragma once

#include <stepwell/plugin/plugin.hpp>

#include "loss_scale.hpp"

namespace stepwell::numerics {

// The gradient of an activation is known by its name. It carries the loss scale, as weights' do.
inline bool is_scaled(std::string_view name) { return name.ends_with(".grad"); }

struct Check {
  // Lies over the numbers of the hook's options.
  struct Policy {
    double level, every, start, stop, record_every;
  };

  // What the policy asks of one step.
  struct Plan {
    bool due;
    bool recorded;
    int32_t level;

    SW_INLINE bool halts() const { return due && level == 0; }
    SW_INLINE bool reports(const Statistics& found, DType dtype) const {
      constexpr double kLargestF16 = 65504;
      if (!due || level == 0 || found.count == 0) return false;
      return found.nonfinite() != 0 || level == 3 ||
             (level == 2 && dtype == DType::f32 && found.largest_magnitude() > kLargestF16);
    }
    SW_INLINE sw_record record(int32_t id, const Statistics& found, DType dtype) const {
      sw_record record = message(SW_RECORD_CHECK, 0, reports(found, dtype), recorded);
      record.tensor = id;
      record.statistics = found;
      return record;
    }
  };

  const Policy* policy;  // Null without the hook.
  Reporter reporter;
  int64_t* warned_step;
  int32_t nonfinite;

  static Check of(const HookContext& guard) {
    const auto hook = guard.hook("check_numerics");
    return {hook ? reinterpret_cast<const Policy*>(hook->option("level").on_device()) : nullptr,
            guard.reporter(), guard.need("guard/warned_step").data<int64_t>(),
            guard.label("not finite")};
  }

  SW_INLINE Plan plan() const {
    if (policy == nullptr) return {};
    const Policy rule = *policy;
    const int64_t step = reporter.step->steps + 1;
    const auto start = static_cast<int64_t>(rule.start), every = static_cast<int64_t>(rule.every);
    const auto period = static_cast<int64_t>(rule.record_every);
    const bool due = step >= start && (rule.stop == 0 || static_cast<double>(step) <= rule.stop) &&
                     (every == 1 || (step - start) % every == 0);
    return {due, period > 0 && (step - 1) % period == 0, static_cast<int32_t>(rule.level)};
  }

  // Only a step's first bad tensor is named: the others are downstream of it.
  SW_INLINE void flag(const Plan& plan, int32_t id, const Statistics& found) const {
    const int64_t step = reporter.step->steps + 1;
    if (!plan.halts() && DeviceAtomic<int64_t>(*warned_step).exchange(step) == step) return;
    sw_record record = message(plan.halts() ? SW_RECORD_FAULT : SW_RECORD_WARNING, nonfinite);
    record.tensor = id;
    record.statistics = found;
    reporter.report(record);
  }
};

// The hook, with its probes and its log files. The guard runs its checks of named tensors.
void add_check_numerics(Plugin& plugin);
// The named tensors that it selects, in the order in which a step computes them.
std::vector<const sw_named*> checked_tensors(const HookContext& guard);

}  // namespace stepwell::numerics
