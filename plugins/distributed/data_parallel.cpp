#include "agreement.hpp"
#include "buckets.hpp"

namespace stepwell::distributed {
namespace {

bool is_sharded(const HookContext& hook) { return hook.option("shard").flag(); }

void declare(const HookContext& hook) {
  World::of(hook).timeout = std::chrono::duration<double>(hook.option("timeout").number());
  if (!is_sharded(hook)) return;
  for (const sw_parameter* parameter : hook.parameters())
    hook.slice(parameter, {part_of(parameter, hook.rank(), hook.ranks())});
}

// Ranks that differ would exchange buffers of different sizes, or the wrong values.
void require_same_model(const HookContext& hook) {
  std::string model = concat(hook.on_cuda(), is_sharded(hook), hook.option("bucket_mib").number(),
                             " ", hook.parameters().size());
  for (const sw_named* named : hook.tensors()) {
    model += concat(" ", named->name, " ", named->roles, " ", named->tensor->dtype);
    if ((named->roles & SW_ROLE_WEIGHT) == 0) continue;
    model += concat(tensor_of(named));
    for (const int axis : tensor_of(named).memory_order()) model += concat(axis);
  }
  const auto hashes = hook.from_each_rank(static_cast<int64_t>(std::hash<std::string>{}(model)));
  const auto odd = std::ranges::find_if(hashes, [&](int64_t hash) { return hash != hashes[0]; });
  require(odd == hashes.end(), "rank ", odd - hashes.begin(),
          " has other tensors, hooks or a different kind of device than rank 0");
}

double own_share(const HookContext& hook) {
  const sw_named* indices = hook.find("batch.indices");
  const int64_t own = hook.option("rows").present() ? hook.option("rows").integer()
                      : indices != nullptr          ? tensor_of(indices).count()
                                                    : 1;
  const auto rows = hook.from_each_rank(own);
  return static_cast<double>(own) /
         static_cast<double>(std::accumulate(rows.begin(), rows.end(), int64_t{0}));
}

Ledger make_ledger(const HookContext& hook, const std::vector<Ledger::Entry>& entries) {
  return {hook.reporter(), hook.bindings(), hook.statistics(), hook.upload(entries),
          static_cast<int32_t>(entries.size())};
}

Task plan_evidence(const HookContext& hook, double share, int32_t* saw_nonfinite) {
  std::vector<Ledger::Entry> entries;
  std::vector<Ledger::Metric> metrics;
  std::vector<int32_t> gradients;
  for (const sw_named* named : hook.tensors()) {
    if ((named->roles & SW_ROLE_VALUE) == 0) continue;
    entries.push_back({named->id, Ledger::Kind::value});
    if ((named->roles & SW_ROLE_METRIC) != 0)
      metrics.push_back({named->tensor->data, DType{named->tensor->dtype}});
  }
  for (const sw_parameter* parameter : hook.parameters()) {
    if (tensor_of(parameter->weight).count() == 0) continue;
    gradients.push_back(parameter->gradient->id);
    if (is_sharded(hook)) entries.push_back({parameter->gradient->id, Ledger::Kind::gradient});
  }
  Ledger ledger = make_ledger(hook, entries);
  ledger.metrics = hook.upload(metrics);
  ledger.metric_count = static_cast<int32_t>(metrics.size());
  ledger.gradients = hook.upload(gradients);
  ledger.gradient_count = static_cast<int32_t>(gradients.size());
  ledger.share = share;
  ledger.saw_nonfinite = saw_nonfinite;
  ledger.gradients_differ = hook.label(
      "other parameters have gradients than on rank 0; give zeros for those that are unused");
  return plan_exchange(hook, ledger);
}

Task plan_weight_statistics(const HookContext& hook) {
  std::vector<Ledger::Entry> entries;
  for (const sw_parameter* parameter : hook.parameters()) {
    const bool has_some = parameter->slices[0].begin < parameter->slices[0].end;
    entries.push_back(
        {parameter->weight->id, Ledger::Kind::weight, has_some ? parameter->gradient->id : -1});
  }
  return plan_exchange(hook, make_ledger(hook, entries));
}

// No task looks at the halt before its collective: other ranks may have launched more steps.
void plan(const HookContext& hook) {
  if (hook.ranks() == 1) return;
  require_same_model(hook);
  Transport& transport = World::of(hook).transport(hook);
  std::vector<Tensor> weights;
  for (const sw_named* named : hook.tensors()) {
    if ((named->roles & SW_ROLE_WEIGHT) != 0) weights.push_back(tensor_of(named));
  }
  transport.broadcast_now(weights);

  const double share = own_share(hook);
  auto* saw_nonfinite = hook.allocate<int32_t>(1);
  const auto buckets = plan_buckets(hook, transport, share, saw_nonfinite);
  const auto queue = std::make_shared<BucketQueue>(hook, buckets);
  hook.on_ready(
      [queue](const sw_named& gradient, Stream stream) { queue->mark_ready(gradient, stream); });
  hook.schedule(Stage::gradients, [queue](Stream stream) { queue->finish(stream); });
  hook.schedule(Stage::scan, plan_evidence(hook, share, saw_nonfinite));
  hook.schedule(Stage::update,
                plan_exchange(hook, Verdict{hook.reporter(),
                                            hook.label("it halted; its own message says why")}));
  if (!is_sharded(hook)) return;
  for (const Bucket& bucket : buckets) hook.schedule(Stage::after, bucket.gather_weights);
  hook.schedule(Stage::after, plan_weight_statistics(hook));
}

}  // namespace

void add_data_parallel(Plugin& plugin) {
  plugin.hook(
      {"data_parallel",
       "Trains one model on all the ranks that MPI started, over NCCL on GPUs.",
       {Option::flag("shard", "false", "Each rank keeps and updates 1/N of the optimizer's state."),
        Option::number("bucket_mib", "64", "Gradients travel in buckets of about this size.")
            .above(0),
        Option::number("timeout", "600", "Seconds to wait for another rank before failing.")
            .above(0)
            .at_most(1e9),
        Option::integer(
            "rows", Option::kOptional,
            "This rank's weight in the average. By default, the length of batch.indices.")
            .at_least(1)}},
      declare, plan, World::join);
}

}  // namespace stepwell::distributed
