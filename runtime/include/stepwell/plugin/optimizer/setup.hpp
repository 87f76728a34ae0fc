// The host's part of an optimizer: its common options, its state and its work table.
#pragma once

#include <stepwell/plugin/hook_context.hpp>
#include <stepwell/plugin/optimizer/update.hpp>

namespace stepwell::kit {

inline constexpr Option kParamsOption =
    Option::string("params", "['*']", "Patterns for the names of its parameters.").list();
inline constexpr Option kExcludeOption =
    Option::string("exclude", "[]", "Patterns for names to leave out.").list();

inline constexpr std::array kEngineOptions = {
    kParamsOption,
    kExcludeOption,
    Option::flag("maximize", "false", "Climb the gradient instead of descending it."),
    Option::flag("zero_grad", "false",
                 "Zero the gradients in the same pass, on skipped steps too."),
    Option::choice("state", "full", "full|bf16|compact",
                   "Moments in fp32, in bf16, or in 8 bits with an 8-bit weight remainder."),
    Option::flag("stochastic_rounding", "false",
                 "Round 16-bit weights at random, and keep no master."),
};

inline Layout layout_of(const HookContext& hook, const sw_parameter* parameter) {
  Layout layout{tensor_of(parameter->weight).dtype(), tensor_of(parameter->gradient).dtype(),
                Master::none, Moments::full};
  require((layout.weight == DType::f64) == (layout.gradient == DType::f64), "the parameter '",
          parameter->weight->name, "' has ", layout.weight, " weights and ", layout.gradient,
          " gradients; f64 goes only with f64");
  if (layout.weight != DType::f64) layout.moments = hook.option("state").choice<Moments>();
  if (width_of(layout.weight) == 2) {
    layout.master = layout.moments == Moments::compact ? Master::compact : Master::exact;
    if (hook.option("stochastic_rounding").flag()) layout.master = Master::stochastic;
  }
  return layout;
}

inline std::string state_name(const Context& hook, const sw_parameter* parameter,
                              const std::string& state) {
  return hook.name() + "/" + parameter->weight->name + "/" + state;
}

// The master belongs to the weight, so it outlives a change of optimizer.
inline std::string master_name(const sw_parameter* parameter) {
  return std::string(parameter->weight->name) + "/master";
}

inline void declare_update(const HookContext& hook, std::span<const State> states,
                           double largest_in_f32, double largest_in_f64) {
  hook.provide("lr/" + hook.name(), DType::f64, {}, SW_ROLE_METRIC);
  for (const sw_parameter* parameter : hook.selected_parameters()) {
    const Layout layout = layout_of(hook, parameter);
    hook.claim(parameter, layout.weight == DType::f64 ? largest_in_f64 : largest_in_f32);
    hook.provide_state(state_name(hook, parameter, "step"), DType::i64, SW_PER_PARAMETER,
                       parameter);
    if (layout.has_master()) {
      hook.provide_state(master_name(parameter), layout.master_dtype(), SW_PER_ELEMENT, parameter,
                         SW_ROLE_MASTER);
    }
    for (const State& state : states) {
      if (state.only_if != nullptr && hook.option(state.only_if).number() == 0) continue;
      const std::string name = state_name(hook, parameter, state.name);
      hook.provide_state(name, layout.moment_dtype(), SW_PER_ELEMENT, parameter);
      if (layout.moments == Moments::compact) {
        hook.provide_state(name + "_unit", DType::bf16, SW_PER_BLOCK, parameter);
      }
    }
  }
}

inline Storage find_storage(const HookContext& hook, const sw_parameter* parameter,
                            std::span<const State> states) {
  const auto address = [&](const std::string& name) {
    const sw_named* named = hook.find(name);
    return named != nullptr ? named->tensor->data : nullptr;
  };
  Storage storage{};
  storage.layout = layout_of(hook, parameter);
  storage.weight_id = parameter->weight->id;
  storage.gradient_id = parameter->gradient->id;
  storage.weight = parameter->weight->tensor->data;
  storage.master = address(master_name(parameter));
  storage.updates = static_cast<int64_t*>(address(state_name(hook, parameter, "step")));
  for (size_t k = 0; k < states.size(); ++k) {
    const std::string name = state_name(hook, parameter, states[k].name);
    storage.state[k] = address(name);
    storage.units[k] = static_cast<BFloat16*>(address(name + "_unit"));
  }
  return storage;
}

inline bool is_sharded(const Context& hook, const std::vector<const sw_parameter*>& parameters) {
  int64_t elsewhere = 0;
  for (const sw_parameter* parameter : parameters) {
    elsewhere += tensor_of(parameter->weight).count();
    for (const sw_slice& slice : chunk_item(0, parameter).slices)
      elsewhere -= slice.end - slice.begin;
  }
  const auto of_ranks = hook.from_each_rank(elsewhere);
  return hook.ranks() > 1 && *std::max_element(of_ranks.begin(), of_ranks.end()) > 0;
}

// Divides a hook's parameters among launches.
class UpdatePlanner {
 public:
  UpdatePlanner(const HookContext& hook, std::span<const State> states, bool is_layerwise)
      : hook_(hook) {
    const auto parameters = hook.selected_parameters();
    const Tensor own_norms = hook.allocate(DType::f64, {std::ssize(parameters), 2});
    Tensor norms = own_norms;
    if (is_layerwise && is_sharded(hook, parameters)) {
      norms = hook.allocate(DType::f64, norms.shape());
      combine_norms = hook.plan("combine", {{own_norms}, {norms}});
    }
    for (const sw_parameter* parameter : parameters) {
      const auto position = static_cast<int32_t>(storages_.size());
      Storage& storage = storages_.emplace_back(find_storage(hook, parameter, states));
      storage.position = position;
      storage.own_norms = own_norms.data<Norms>() + position;
      storage.norms = norms.data<Norms>() + position;
      left_.push_back(chunk_item(position, parameter));
    }
    arguments_ = {hook.step(),
                  hook.bindings(),
                  hook.statistics(),
                  hook.upload(storages_),
                  hook.option("lr").on_device(),
                  Schedule::from_options(hook),
                  hook.need("lr/" + hook.name()).data<double>(),
                  hook.random().key,
                  hook.option("maximize").flag(),
                  hook.option("zero_grad").flag()};
  }

  // Plans for those of the remaining parameters whose layout is wanted.
  UpdatePlan take(bool (*wanted)(Layout), ChunkSizes sizes) {
    const auto taken = std::stable_partition(
        left_.begin(), left_.end(),
        [&](const ChunkItem& each) { return !wanted(storages_[each.item].layout); });
    UpdatePlan plan{arguments_, make_chunks(hook_, {taken, left_.end()}, sizes)};
    left_.erase(taken, left_.end());
    return plan;
  }

  Task combine_norms;  // Set if other ranks measure parts of the parameters.

 private:
  HookContext hook_;
  std::vector<Storage> storages_;
  std::vector<ChunkItem> left_;
  UpdateArguments arguments_{};
};

}  // namespace stepwell::kit
