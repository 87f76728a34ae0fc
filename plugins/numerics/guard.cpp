#include "guard.hpp"

#include <stepwell/execution_order.hpp>
#include <unordered_set>

#include "scan.hpp"

namespace stepwell::numerics {
namespace {

template <class Job>
Task plan_job(const Context& context, const Job& job) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(job);
  }
  return [job](Stream) { job.run(SoloTeam{}, [] {}); };
}

const double* setting(const HookContext& guard, const char* hook_type, const char* option) {
  const auto hook = guard.hook(hook_type);
  return hook ? hook->option(option).on_device() : nullptr;
}

struct Watched {
  std::vector<Watch> watches;
  std::vector<ChunkItem> items;
  bool only_floats = true;
};

// What the scan covers.
Watched find_watched(const HookContext& guard, const std::vector<const sw_named*>& checked) {
  Watched watched;
  auto& [watches, items, only_floats] = watched;
  for (const sw_named* named : checked) {
    const Tensor tensor = tensor_of(named);
    if ((named->roles & SW_ROLE_VALUE) == 0 || tensor.count() == 0) continue;
    require(tensor.is_dense(), "cannot check '", named->name,
            "', which has gaps between its elements; exclude it in check_numerics");
    only_floats &= is_float(tensor.dtype());
    watches.push_back({named->id, false, true, is_scaled(named->name), 0});
    items.push_back({if_due(named->id), {{0, tensor.count()}}});
  }
  const std::unordered_set is_checked(checked.begin(), checked.end());
  for (const sw_parameter* parameter : guard.parameters()) {
    const sw_named* gradient = parameter->gradient;
    if (tensor_of(gradient).count() == 0) continue;
    watches.push_back({gradient->id, true, is_checked.contains(gradient), false,
                       1 / parameter->largest_gradient});
    items.push_back(chunk_item(gradient->id, parameter));
  }
  std::ranges::sort(watches, {},
                    [&](const Watch& watch) { return execution_order(&guard.tensor(watch.id)); });
  return watched;
}

void plan_decision(const HookContext& guard, const std::vector<const sw_named*>& checked) {
  const auto [watches, items, only_floats] =
      guard.option("scan").flag() ? find_watched(guard, checked) : Watched{};
  Scan scan = list_scan(guard, items, guard.bindings());
  scan.records = guard.statistics();
  scan.check = Check::of(guard);
  guard.schedule(Stage::scan, plan_scan(guard, scan, only_floats));
  const Decision decision{
      guard.reporter(),
      guard.statistics(),
      guard.upload(watches),
      static_cast<int32_t>(watches.size()),
      guard.generation(),
      scan.check,
      guard.need("grad_norm").data<double>(),
      setting(guard, "clip_grad_norm", "max_norm"),
      setting(guard, "clip_grad_value", "clip_value"),
      LossScale::plan(guard),
      SpikeFilter::plan(guard),
      {guard.label("skipped: the gradient is not finite"),
       guard.label("skipped: the gradient overflowed at loss scale {2}"),
       guard.label("skipped: a gradient above {2} would overflow the optimizer's state"),
       guard.label("skipped: the gradient norm {2} is a spike"),
       guard.label(
           "this graph was captured before the parameters changed size; capture it again")}};
  guard.schedule(Stage::decide, plan_job(guard, decision));
}

void plan_commit(const HookContext& guard, const std::vector<const sw_named*>& tensors) {
  std::vector<int32_t> weights;
  for (const sw_parameter* parameter : guard.parameters()) weights.push_back(parameter->weight->id);
  std::vector<Metric> metrics;
  for (const sw_named* named : guard.tensors()) {
    if ((named->roles & SW_ROLE_METRIC) == 0) continue;
    metrics.push_back({named->id, tensor_of(named).dtype(), named->tensor->data});
  }
  std::vector<Checked> checked;
  checked.reserve(tensors.size());
  for (const sw_named* named : tensors) checked.push_back({named->id, tensor_of(named).dtype()});
  const Commit commit{guard.reporter(),
                      guard.statistics(),
                      guard.upload(weights),
                      static_cast<int32_t>(weights.size()),
                      guard.upload(metrics),
                      static_cast<int32_t>(metrics.size()),
                      Check::of(guard),
                      guard.upload(checked),
                      static_cast<int32_t>(checked.size()),
                      guard.need("guard/skips_in_a_row").data<int64_t>(),
                      guard.option("max_skips").on_device(),
                      {guard.label("the update made a weight non-finite"),
                       guard.label("{0} steps in a row were skipped, so the run is not learning")}};
  guard.schedule(Stage::commit, plan_job(guard, commit));
}

void declare(const HookContext& guard) {
  const bool scans = guard.option("scan").flag();
  for (const char* type : {"check_numerics", "clip_grad_norm", "skip_spikes"}) {
    require(scans || !guard.hook(type), "'", type, "' needs scan: true");
  }
  require(scans || !LossScale::is_dynamic(guard.hook("loss_scale")),
          "a dynamic 'loss_scale' needs scan: true");
  guard.provide("grad_norm", DType::f64, {}, scans ? SW_ROLE_METRIC : 0);
  guard.provide("guard/skips_in_a_row", DType::i64, {}, SW_ROLE_SAVED);
  guard.provide("guard/warned_step", DType::i64, {}, SW_ROLE_SAVED | SW_ROLE_STAGED);
  LossScale::declare(guard);
  SpikeFilter::declare(guard);
}

void plan(const HookContext& guard) {
  const auto checked = checked_tensors(guard);
  plan_decision(guard, checked);
  plan_commit(guard, checked);
}

}  // namespace

void add_guard(Plugin& plugin) {
  plugin.hook(
      {"guard",
       "Reads every gradient once, and skips a step that would do harm. On even if not listed.",
       {Option::integer("max_skips", "100", "Halt once this many steps in a row are skipped.")
            .at_least(1)
            .live(),
        Option::flag("scan", "true",
                     "If false, gradients reach the weights unread and unchecked.")},
       SW_CAPTURE_SAFE | SW_ALWAYS_ON},
      declare, plan);

  // Kernels do not fuse across hooks, so these have none: the guard reads their options.
  const auto add_settings = [&](const Schema& schema) { plugin.hook(schema, nullptr, nullptr); };
  add_settings({"clip_grad_norm",
                "Scales all gradients down together, so that their L2 norm is within a limit.",
                {Option::number("max_norm", Option::kRequired, "The limit.").above(0).live()}});
  add_settings({"clip_grad_value",
                "Holds each gradient within a range, after any clipping of the norm.",
                {Option::number("clip_value", Option::kRequired, "The largest magnitude.")
                     .above(0)
                     .live()}});
  add_settings({"loss_scale",
                "Unscales gradients. The caller multiplies its loss by the f32 tensor loss_scale.",
                {kLossScaleOptions.begin(), kLossScaleOptions.end()}});
  add_settings({"skip_spikes",
                "Skips a step whose gradient norm is far above those of recent steps.",
                {kSpikeOptions.begin(), kSpikeOptions.end()}});
}

}  // namespace stepwell::numerics
