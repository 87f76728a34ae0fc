// The guard's verdict on a step, from the scan's statistics: halt, skip, or go on with a
// multiplier.
#pragma once

#include <stepwell/plugin/team.hpp>

#include "check.hpp"
#include "spikes.hpp"

namespace stepwell::numerics {

// A scanned tensor. They are listed in the order in which a step computes them.
struct Watch {
  int32_t id;
  bool is_gradient, is_checked;
  bool is_scaled;          // A value that carries the loss scale.
  double strain_per_unit;  // One over the largest gradient that its optimizer can take.
};

// All that the verdict depends on. The integers are positions in the list of watches.
struct Evidence {
  static constexpr int32_t kNone = INT32_MAX;

  double squares;
  double strain;  // The largest gradient, as a share of what its optimizer can take.
  int32_t most_strained, bad_value, bad_gradient, bad_checked_gradient;

  SW_INLINE static Evidence none() { return {0, 0, kNone, kNone, kNone, kNone}; }

  SW_INLINE static Evidence of(int32_t position, const Watch& watch, const Statistics& statistics) {
    // With no branch, all of the loads are in flight together.
    const int32_t bad = statistics.nonfinite() != 0 ? position : kNone;
    const double squares = statistics.sum_of_squares();
    return {watch.is_gradient ? squares : 0,
            statistics.largest_magnitude() * watch.strain_per_unit,
            position,
            watch.is_gradient ? kNone : bad,
            watch.is_gradient ? bad : kNone,
            watch.is_gradient && watch.is_checked ? bad : kNone};
  }

  SW_INLINE friend Evidence operator+(const Evidence& a, const Evidence& b) {
    return {a.squares + b.squares,
            greater(a.strain, b.strain),
            b.strain > a.strain ? b.most_strained : a.most_strained,
            lesser(a.bad_value, b.bad_value),
            lesser(a.bad_gradient, b.bad_gradient),
            lesser(a.bad_checked_gradient, b.bad_checked_gradient)};
  }
};

struct Decision {
  struct Texts {
    int32_t skipped_nonfinite, skipped_overflow, skipped_too_large, skipped_spike, stale;
  };

  Reporter reporter;
  const Statistics* statistics;
  const Watch* watches;
  int32_t watch_count;
  int32_t generation;
  Check check;
  double* grad_norm;
  const double* max_norm;  // Each is null without its hook.
  const double* clip_value;
  LossScale loss_scale;
  SpikeFilter spikes;
  Texts texts;

  template <class Team, class Await>
  SW_INLINE void run(Team team, Await await_scan) const {
    // The scan writes none of these, so they are read while it runs, if there is one.
    if (watch_count == 0) await_scan();
    const Watch first = team.rank() < watch_count ? watches[team.rank()] : Watch{};
    const Limits limits{1.0 / *loss_scale.scale, max_norm != nullptr ? *max_norm : INFINITY,
                        clip_value != nullptr ? *clip_value : INFINITY, loss_scale.can_back_off(),
                        check.plan()};
    await_scan();

    const bool faulted = reporter.step->faulted != 0;
    const bool is_stale = reporter.step->generation != generation;
    Evidence evidence = Evidence::none();
    for (int32_t i = team.rank(); i < watch_count; i += Team::kSize) {
      const Watch watch = i < Team::kSize ? first : watches[i];
      if (watch.is_scaled && limits.can_back_off) continue;
      evidence = evidence + Evidence::of(i, watch, statistics[watch.id]);
    }
    evidence = team.merge(evidence);
    if (team.rank() != 0) return;
    if (faulted) {
      reporter.step->halt = 1;
    } else if (is_stale) {
      reporter.report(message(SW_RECORD_FAULT, texts.stale));
    } else {
      decide(evidence, limits);
    }
  }

 private:
  static constexpr double kClipEpsilon = 1e-6;  // As torch.nn.utils.clip_grad_norm_.

  struct Limits {
    double unscale, norm, clamp;
    bool can_back_off;
    Check::Plan plan;
  };

  SW_INLINE void decide(const Evidence& evidence, const Limits& limits) const {
    sw_step& step = *reporter.step;
    const auto [unscale, norm_limit, clamp, can_back_off, plan] = limits;
    const bool overflow = evidence.bad_gradient != Evidence::kNone;
    const double norm = std::sqrt(evidence.squares) * unscale;
    const double multiplier = unscale * lesser(1.0, norm_limit / (norm + kClipEpsilon));
    *grad_norm = overflow ? NAN : norm;
    step.multiplier = multiplier;
    step.clamp = clamp;

    if (plan.due && evidence.bad_value != Evidence::kNone) {
      flag(plan, evidence.bad_value);
      if (plan.halts()) return;
    }
    if (overflow && can_back_off) {
      skip(texts.skipped_overflow, evidence.bad_gradient, *loss_scale.scale);
    } else if (plan.halts() && evidence.bad_checked_gradient != Evidence::kNone) {
      return flag(plan, evidence.bad_checked_gradient);
    } else if (overflow) {
      skip(texts.skipped_nonfinite, evidence.bad_gradient);
    } else if (norm == INFINITY || (evidence.strain * multiplier > 1 &&
                                    clamp * watches[evidence.most_strained].strain_per_unit > 1)) {
      skip(texts.skipped_too_large, evidence.most_strained,
           1 / watches[evidence.most_strained].strain_per_unit);
    } else if (spikes.is_spike(norm)) {
      skip(texts.skipped_spike, Evidence::kNone, norm);
    }
    loss_scale.observe(overflow);
  }

  SW_INLINE void flag(const Check::Plan& plan, int32_t position) const {
    check.flag(plan, watches[position].id, statistics[watches[position].id]);
  }

  SW_INLINE void skip(int32_t text, int32_t position, double value = 0) const {
    reporter.step->skip = 1;
    sw_record record = message(SW_RECORD_WARNING, text);
    record.value = value;
    if (position != Evidence::kNone) {
      record.tensor = watches[position].id;
      record.statistics = statistics[record.tensor];
    }
    reporter.report(record);
  }
};

}  // namespace stepwell::numerics
