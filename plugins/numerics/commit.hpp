// The end of a step: check what the update wrote, then count the step and publish its record.
#pragma once

#include <stepwell/plugin/team.hpp>

#include "check.hpp"

namespace stepwell::numerics {

using namespace kit;

struct Metric {
  int32_t id;
  DType dtype;
  const void* data;

  SW_INLINE double value() const { return read_float(data, dtype, 0); }
};

struct Checked {
  int32_t id;
  DType dtype;
};

struct Commit {
  struct Texts {
    int32_t damaged, stuck;
  };

  Reporter reporter;
  const Statistics* statistics;
  const int32_t* weights;
  int32_t weight_count;
  const Metric* metrics;
  int32_t metric_count;
  Check check;
  const Checked* checked;
  int32_t checked_count;
  int64_t* skips_in_a_row;
  const double* max_skips;
  Texts texts;

  // It is bound by trips to memory, so each member starts its first loads together.
  template <class Team, class Await>
  SW_INLINE void run(Team team, Await await_update) const {
    const int32_t rank = team.rank();
    const int32_t first_weight = rank < weight_count ? weights[rank] : 0;
    const Metric first_metric = rank < metric_count ? metrics[rank] : Metric{};
    const Check::Plan plan = check.plan();
    const uint64_t* staged = reporter.step->staged;
    await_update();

    const sw_step step = *reporter.step;
    const sw_ring_counts counts = reporter.counts();
    const int64_t earlier_skips = *skips_in_a_row;
    const uint64_t first_staged = staged[rank];
    const double first_value = rank < metric_count ? first_metric.value() : 0;
    int32_t damaged = weight_count;
    for (int32_t i = rank; i < weight_count; i += Team::kSize) {
      if (statistics[i == rank ? first_weight : weights[i]].nonfinite() != 0)
        damaged = lesser(damaged, i);
    }
    damaged = team.merge(damaged, Min{});
    if (step.halt == 0 && (plan.recorded || (plan.due && plan.level > 0)))
      publish_checks(team, plan, step.steps + 1);
    const int64_t skips = step.skip != 0 ? earlier_skips + 1 : 0;
    const Outcome outcome =
        team.broadcast(rank == 0 ? settle(step, skips, damaged, counts) : Outcome{});
    if (!outcome.counts) return;

    // The metrics, and after them the record that closes the step.
    for (int32_t i = rank; i <= metric_count && outcome.position != Reporter::kFull;
         i += Team::kSize) {
      sw_record record = message(i < metric_count ? SW_RECORD_METRIC : SW_RECORD_STEP, 0,
                                 updates_after(step), step.skip);
      record.step = step.steps + 1;
      if (i < metric_count) {
        record.tensor = i == rank ? first_metric.id : metrics[i].id;
        record.value = i == rank ? first_value : metrics[i].value();
      }
      reporter.write(outcome.position + i, record);
    }
    for (int32_t i = rank; i < step.staged_words; i += Team::kSize) {
      step.committed[i] = i == rank ? first_staged : staged[i];
    }
  }

 private:
  struct Outcome {
    bool counts;
    uint64_t position;
  };

  // All or none, so that one reservation serves and the records keep their order.
  template <class Team>
  SW_INLINE void publish_checks(Team team, const Check::Plan& plan, int64_t step) const {
    int32_t wanted = plan.recorded ? 1 : 0;
    for (int32_t i = team.rank(); i < checked_count; i += Team::kSize) {
      wanted |= plan.reports(statistics[checked[i].id], checked[i].dtype) ? 1 : 0;
    }
    if (team.merge(wanted, Max{}) == 0) return;
    const uint64_t position =
        team.broadcast(team.rank() == 0 ? reporter.reserve(checked_count) : 0);
    for (int32_t i = team.rank(); i < checked_count && position != Reporter::kFull;
         i += Team::kSize) {
      sw_record record = plan.record(checked[i].id, statistics[checked[i].id], checked[i].dtype);
      record.step = step;
      reporter.write(position + i, record);
    }
  }

  SW_INLINE Outcome settle(const sw_step& step, int64_t skips, int32_t damaged,
                           const sw_ring_counts& counts) const {
    if (step.halt != 0) {
      // The fault is already on record.
    } else if (damaged < weight_count) {
      sw_record fault = message(SW_RECORD_DAMAGE, texts.damaged);
      fault.tensor = weights[damaged];
      fault.statistics = statistics[fault.tensor];
      reporter.report(fault);
    } else if (step.skip != 0 && static_cast<double>(skips) >= *max_skips) {
      reporter.report(message(SW_RECORD_FAULT, texts.stuck, skips));
    } else {
      const uint64_t position = reporter.reserve(metric_count + 1, counts);
      *skips_in_a_row = skips;
      reporter.step->steps = step.steps + 1;
      reporter.step->updates = updates_after(step);
      reporter.step->skip = 0;
      reporter.step->origin = step.rank;
      return {true, position};
    }
    reporter.step->halted = 1;
    return {};
  }

  SW_INLINE static int64_t updates_after(const sw_step& step) {
    return step.updates + (step.skip != 0 ? 0 : 1);
  }
};

}  // namespace stepwell::numerics
