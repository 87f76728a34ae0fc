// The multi-tensor engine. An optimizer is its formula (see optimizer/formula.hpp):
//
//   STEPWELL_PLUGIN(mine, plugin) { add_optimizer<Mine>(plugin, {"mine", "What it is.", options});
//   }
//
// It gets both devices, every dtype, master weights, schedules, skipping, capture and checkpoints.
#pragma once

#include <stepwell/plugin/optimizer/setup.hpp>
#include <stepwell/plugin/optimizer/update_cpu.hpp>
#include <stepwell/plugin/plugin.hpp>

#ifdef __CUDACC__
#include <stepwell/plugin/optimizer/update_cuda.cuh>
#endif

namespace stepwell::kit {

template <class Formula>
std::span<const State> states_of() {
  return {Formula::state, kStatesOf<Formula>};
}

template <template <class> class Formula>
void plan_update(const HookContext& hook) {
  UpdatePlanner planner(hook, states_of<Formula<float>>(), Layerwise<Formula<float>>);
  std::vector<UpdateTasks> families;
  for_each_family([&]<class Family>(Family) {
    using Typed = Formula<typename Family::Real>;
    const UpdatePlan plan = planner.take(
        Family::has, Family::kIsUsual && !Family::kIsCompact ? kLightChunks : kHeavyChunks);
    if (plan.chunks.empty()) return;
#ifdef __CUDACC__
    if (hook.on_cuda()) return families.push_back(plan_update_on_cuda<Typed, Family>(hook, plan));
#endif
    require(!hook.on_cuda(), "its plugin was built without CUDA; rebuild it, or use device: cpu");
    families.push_back(plan_update_on_cpu<Typed, Family>(hook, plan));
  });
  for (const UpdateTasks& tasks : families) {
    if (tasks.measure) hook.schedule(Stage::update, tasks.measure);
  }
  if (planner.combine_norms) hook.schedule(Stage::update, planner.combine_norms);
  for (const UpdateTasks& tasks : families) hook.schedule(Stage::update, tasks.update);
}

// The schema's first option is `lr`; the rest are the formula's own.
template <template <class> class Formula>
void add_optimizer(Plugin& plugin, Schema schema) {
  require(!schema.options.empty() && schema.options[0].name == std::string_view("lr"),
          "the first option of the optimizer '", schema.name, "' must be 'lr'");
  schema.options.insert(schema.options.end(), kEngineOptions.begin(), kEngineOptions.end());
  schema.options.insert(schema.options.end(), kScheduleOptions.begin(), kScheduleOptions.end());
  const auto declare = [](const HookContext& hook) {
    if constexpr (requires { Formula<float>::check(hook); }) Formula<float>::check(hook);
    declare_update(hook, states_of<Formula<float>>(), Formula<float>::largest_gradient,
                   Formula<double>::largest_gradient);
  };
  plugin.hook(schema, declare, plan_update<Formula>);
}

}  // namespace stepwell::kit
