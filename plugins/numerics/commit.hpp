// The end of a step: check what the update wrote, then count the step and publish its record.
#pragma once

#include <stepwell/plugin/report.hpp>
#include <stepwell/plugin/team.hpp>

namespace stepwell::numerics {

using namespace kit;

struct Metric {
  int32_t id;
  DType dtype;
  const void* data;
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
  int64_t* skips_in_a_row;
  const double* max_skips;
  Texts texts;

  template <class Team>
  SW_INLINE void run(Team team) const {
    const sw_step step = *reporter.step;
    int32_t damaged = weight_count;
    for (int32_t i = team.rank(); i < weight_count; i += Team::kSize) {
      if (statistics[weights[i]].nonfinite() != 0) damaged = lesser(damaged, i);
    }
    damaged = team.merge(damaged, Min{});
    const Outcome outcome = team.broadcast(team.rank() == 0 ? settle(step, damaged) : Outcome{});
    if (!outcome.counts) return;

    for (int32_t i = team.rank(); i < step.staged_words; i += Team::kSize) {
      step.committed[i] = step.staged[i];
    }
    if (outcome.position == Reporter::kFull) return;
    for (int32_t i = team.rank(); i <= metric_count; i += Team::kSize) {
      reporter.write(outcome.position + i, record(i, step));
    }
  }

 private:
  struct Outcome {
    bool counts;
    uint64_t position;
  };

  SW_INLINE Outcome settle(const sw_step& step, int32_t damaged) const {
    const int64_t skips = step.skip != 0 ? *skips_in_a_row + 1 : 0;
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
      const uint64_t position = reporter.reserve(metric_count + 1);
      *skips_in_a_row = skips;
      reporter.step->steps = step.steps + 1;
      reporter.step->updates = updates_after(step);
      reporter.step->skip = 0;
      return {true, position};
    }
    reporter.step->halted = 1;
    return {};
  }

  SW_INLINE static int64_t updates_after(const sw_step& step) {
    return step.updates + (step.skip != 0 ? 0 : 1);
  }

  // The metrics, and after them the record that closes the step.
  SW_INLINE sw_record record(int32_t index, const sw_step& step) const {
    sw_record record = message(SW_RECORD_STEP, 0, updates_after(step), step.skip);
    record.step = step.steps + 1;
    if (index < metric_count) {
      record.kind = SW_RECORD_METRIC;
      record.tensor = metrics[index].id;
      record.value = read_float(metrics[index].data, metrics[index].dtype, 0);
    }
    return record;
  }
};

}  // namespace stepwell::numerics
