#include "check.hpp"

#include <execinfo.h>

#include <stepwell/execution_order.hpp>
#include <unordered_map>
#include <utility>

#include "pack.hpp"
#include "precision_log.hpp"
#include "scan.hpp"

namespace stepwell::numerics {
namespace {

std::string stack_trace() {
  constexpr int kMostFrames = 32;
  std::array<void*, kMostFrames> frames{};
  const int count = backtrace(frames.data(), kMostFrames);
  const std::unique_ptr<char*, void (*)(void*)> names(backtrace_symbols(frames.data(), count),
                                                      std::free);
  std::string text = "enqueued from";
  for (int i = 0; i < count && names; ++i) text += concat(i > 0 ? " < " : " ", names.get()[i]);
  return text;
}

// Sets each probe up when it is first seen. Its address and size may change from call to call.
class Probes {
 public:
  explicit Probes(const HookContext& hook)
      : hook_(hook), check_(Check::of(hook)), loss_scale_(LossScale::plan(hook)) {}

  void enqueue(const sw_named& probe, sw_binding binding, Stream stream) {
    const auto [found, is_new] = sites_.try_emplace(probe.id);
    Site& site = found->second;
    if (is_new) {
      site.wanted = matches_any(hook_.option("probes").strings(), probe.name) &&
                    !matches_any(hook_.option("exclude_probes").strings(), probe.name);
      if (hook_.option("stack_trace").flag()) hook_.annotate(probe.id, stack_trace());
    }
    Tensor tensor = tensor_of(&probe);
    if (!site.wanted || !has_statistics(tensor.dtype())) return;
    if (!tensor.is_dense()) {
      const Tensor packed(site.packed.reserve(hook_, tensor.bytes()), tensor.dtype(),
                          tensor.shape(), tensor.memory());
      plan_pack(hook_, tensor, packed)(stream);
      binding.data = packed.data();
    }
    Scan scan = single_scan(hook_, binding, tensor.count());
    scan.table.partials = static_cast<Statistics*>(
        site.partials.reserve(hook_, scan.table.room() * sizeof(Statistics)));
    scan.check = check_;
    scan.probe = {probe.id, is_scaled(probe.name) ? loss_scale_ : LossScale{}};
    plan_scan(hook_, scan, is_float(tensor.dtype()))(stream);
  }

 private:
  // It doubles, and old blocks stay, as a graph may have captured them.
  struct Scratch {
    void* data = nullptr;
    size_t bytes = 0;

    void* reserve(const Context& context, size_t wanted) {
      if (wanted > bytes) data = context.allocate<char>(bytes = greater(wanted, 2 * bytes));
      return data;
    }
  };
  struct Site {
    bool wanted = false;
    Scratch partials, packed;
  };

  HookContext hook_;
  Check check_;
  LossScale loss_scale_;
  std::unordered_map<int32_t, Site> sites_;
};

void plan(const HookContext& hook) {
  hook.on_probe(
      [probes = Probes(hook)](const sw_named& probe, const sw_binding& binding,
                              Stream stream) mutable { probes.enqueue(probe, binding, stream); });
  hook.on_record([log = std::make_shared<PrecisionLog>(hook)](const sw_record& record) {
    log->write(record);
  });
  if (!hook.option("stack_trace").flag()) return;
  hook.schedule(Stage::gradients, [hook, noted = false](Stream) mutable {
    if (!std::exchange(noted, true)) hook.annotate(-1, stack_trace());
  });
}

}  // namespace

std::vector<const sw_named*> checked_tensors(const HookContext& guard) {
  const auto check = guard.hook("check_numerics");
  if (!check) return {};
  std::vector<const sw_named*> tensors;
  for (const sw_named* named : guard.tensors()) {
    if ((named->roles & SW_ROLE_VALUE) != 0 && has_statistics(tensor_of(named).dtype()))
      tensors.push_back(named);
  }
  for (const sw_parameter* parameter : guard.parameters())
    tensors.insert(tensors.end(), {parameter->gradient, parameter->weight});
  std::ranges::sort(tensors, {}, execution_order);
  return check->select(tensors, "tensors", [](const sw_named* named) { return named->name; });
}

void add_check_numerics(Plugin& plugin) {
  plugin.hook(
      {"check_numerics",
       "Halts on a NaN or an Inf, and names the step, the tensor and the element.",
       {Option::integer(
            "level", "0",
            "0 halts; 1 reports and goes on; 2 adds f32 values beyond f16's range; 3 reports all.")
            .at_least(0)
            .at_most(3)
            .live(),
        Option::integer("every", "1", "Check every this many steps, from start.")
            .at_least(1)
            .live(),
        Option::integer("start", "1", "The first step to check.").at_least(1).live(),
        Option::integer("stop", "0", "The last step to check; 0 is none.").at_least(0).live(),
        Option::integer("record_every", "1000",
                        "Steps between records of all statistics; 0 is never.")
            .at_least(0)
            .live(),
        Option::string("tensors", "['*']", "Patterns for the names of tensors to check.").list(),
        Option::string("exclude", "[]", "Patterns for names to leave out.").list(),
        Option::string("probes", "['*']", "Patterns for the probes to run, as OP:TENSOR.").list(),
        Option::string("exclude_probes", "[]", "Patterns for probes to leave out.").list(),
        Option::path("output_dir", Option::kOptional,
                     "A folder for worker_gpu.N or worker_cpu, in Paddle's format."),
        Option::flag("stack_trace", "false",
                     "Say where on the host a failed check was enqueued.")}},
      nullptr, plan);
}

}  // namespace stepwell::numerics
