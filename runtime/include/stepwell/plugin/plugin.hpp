// How a C++ plugin registers what it has:
//
//   STEPWELL_PLUGIN(my_plugin, plugin) { plugin.op(schema, kFloatDTypes, plan); }
#pragma once

#include <deque>
#include <stepwell/plugin/hook_context.hpp>

namespace stepwell::kit {

// Whether the plugin is being built with its .cu files. stepwell_add_plugin defines the macro.
inline constexpr bool kWithCuda = STEPWELL_WITH_CUDA;

inline constexpr auto kAllDTypes = [] {
  std::array<DType, SW_DTYPE_COUNT> all{};
  for (int32_t i = 0; i < SW_DTYPE_COUNT; ++i) all[i] = DType{i};
  return all;
}();

struct Schema {
  const char* name;
  const char* help;
  std::vector<Option> options = {};
  uint32_t traits = SW_CAPTURE_SAFE;
};

using PlanOp = Task (*)(const Context&, const Operands&);
using HookPass = void (*)(const HookContext&);

class Plugin {
 public:
  Plugin(const char* name, void (*describe)(Plugin&)) {
    describe(*this);
    abi_ = {sizeof(sw_plugin),
            SW_ABI_VERSION,
            name,
            op_list_.data(),
            hook_list_.data(),
            static_cast<int32_t>(op_list_.size()),
            static_cast<int32_t>(hook_list_.size())};
  }

  void op(const Schema& schema, DeviceKind device, std::span<const DType> dtypes, PlanOp plan) {
    Entry& entry = add(schema);
    entry.plan_op = plan;
    for (const DType dtype : dtypes) {
      ops_.push_back({sizeof(sw_op), &entry.abi, static_cast<int32_t>(device),
                      static_cast<int32_t>(dtype), &entry, &Plugin::plan_op});
      op_list_.push_back(&ops_.back());
    }
  }

  // For every device that the plugin is built for.
  void op(const Schema& schema, std::span<const DType> dtypes, PlanOp plan) {
    op(schema, DeviceKind::cpu, dtypes, plan);
    if (kWithCuda) op(schema, DeviceKind::cuda, dtypes, plan);
  }

  // Either pass may be null.
  void hook(const Schema& schema, HookPass declare, HookPass plan,
            decltype(sw_hook::join) join = nullptr) {
    Entry& entry = add(schema);
    entry.declare = declare;
    entry.plan = plan;
    hooks_.push_back({sizeof(sw_hook), &entry.abi, &entry, &run_pass<&Entry::declare>,
                      &run_pass<&Entry::plan>, join});
    hook_list_.push_back(&hooks_.back());
  }

  const sw_plugin* abi() const { return &abi_; }

 private:
  struct Entry {
    std::vector<Option> options;
    sw_schema abi{};
    PlanOp plan_op = nullptr;
    HookPass declare = nullptr, plan = nullptr;
  };

  Entry& add(const Schema& schema) {
    Entry& entry = entries_.emplace_back(Entry{schema.options});
    entry.abi = {sizeof(sw_schema),
                 schema.name,
                 schema.help,
                 entry.options.data(),
                 static_cast<int32_t>(entry.options.size()),
                 schema.traits};
    return entry;
  }

  static sw_status plan_op(void* self, sw_context* context, const sw_operands* operands,
                           sw_task* task) {
    const PlanOp plan = static_cast<Entry*>(self)->plan_op;
    return catch_status(
        [&] { *task = to_abi(plan(Context(context), Operands::from_abi(*operands))); });
  }

  template <HookPass Entry::* kPass>
  static sw_status run_pass(void* self, sw_context* context) {
    return catch_status([&] {
      if (const HookPass pass = static_cast<Entry*>(self)->*kPass) pass(HookContext(context));
    });
  }

  // Deques, because the runtime keeps pointers into them.
  std::deque<Entry> entries_;
  std::deque<sw_op> ops_;
  std::deque<sw_hook> hooks_;
  std::vector<const sw_op*> op_list_;
  std::vector<const sw_hook*> hook_list_;
  sw_plugin abi_{};
};

}  // namespace stepwell::kit

// NOLINTBEGIN(bugprone-macro-parentheses)
#define STEPWELL_PLUGIN(name, plugin)                                    \
  static void describe_##name(::stepwell::kit::Plugin&);                 \
  sw_status stepwell_plugin(const sw_host*, const sw_plugin** plugin) {  \
    return ::stepwell::catch_status([&] {                                \
      static const ::stepwell::kit::Plugin once(#name, describe_##name); \
      *plugin = once.abi();                                              \
    });                                                                  \
  }                                                                      \
  static void describe_##name(::stepwell::kit::Plugin& plugin)
// NOLINTEND(bugprone-macro-parentheses)
