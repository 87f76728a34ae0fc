// One read of a list of tensors, which leaves the statistics of each.
#pragma once

#include <stepwell/plugin/tally.hpp>

#include "check.hpp"
#include "formats.hpp"
#include "summary.hpp"

namespace stepwell::numerics {

// Marks a chunk's item as one to read only on the steps that check_numerics is due.
SW_INLINE int32_t if_due(int32_t item) { return ~item; }

struct Scan {
  struct Probe {
    int32_t id = -1;
    LossScale loss_scale = {};  // Set if the tensor carries the scale.
  };

  ChunkTable<Statistics> table;
  const sw_binding* tensors = nullptr;  // By item; or null, with one tensor in `only`.
  sw_binding only = {};
  NarrowRange range = {};

  // Where results go. Each may be left out.
  Statistics* records = nullptr;  // By item.
  Summary summary = {};
  Check check = {};
  Probe probe = {};

  SW_INLINE static int32_t index(int32_t item) { return item < 0 ? ~item : item; }
  SW_INLINE sw_binding tensor(int32_t item) const {
    return tensors != nullptr ? tensors[index(item)] : only;
  }

  // A tensor that is not read, or has no data, gets empty statistics.
  SW_INLINE bool is_read(int32_t item) const {
    if (item >= 0 && probe.id < 0) return true;
    const Check::Plan plan = check.plan();
    return plan.due || plan.recorded;
  }

  // The step in progress, or 0 if results are to stay as they were at a fault.
  SW_INLINE int64_t current_step() const {
    const sw_step* step = check.reporter.step;
    return step == nullptr ? 1 : step->halted != 0 ? 0 : step->steps + 1;
  }

  SW_INLINE void finish(int32_t item, const sw_binding& tensor, int64_t step,
                        const Statistics& found) const {
    if (step == 0) return;
    if (records != nullptr) records[index(item)] = found;
    remember(tensor, step, found);
    if (summary.counts != nullptr) summary.write(item, found);
    if (probe.id >= 0) judge_probe(DType{tensor.dtype}, found);
  }

 private:
  SW_INLINE void judge_probe(DType dtype, const Statistics& found) const {
    const Check::Plan plan = check.plan();
    if (plan.due && found.nonfinite() != 0 && !probe.loss_scale.can_back_off())
      check.flag(plan, probe.id, found);
    if (plan.recorded || plan.reports(found, dtype))
      check.reporter.report(plan.record(probe.id, found, dtype));
  }
};

Scan list_scan(const Context& context, const std::vector<ChunkItem>& items,
               const sw_binding* tensors);
// It needs no table in device memory. The caller gives it room for partials.
Scan single_scan(const Context& context, const sw_binding& tensor, int64_t count);

Task plan_scan(const Context& context, const Scan& scan, bool only_floats);
Task plan_scan_on_cuda(const Scan& scan, bool only_floats);

}  // namespace stepwell::numerics
