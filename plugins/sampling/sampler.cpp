#include "sampler.hpp"

namespace stepwell::sampling {
namespace {

using namespace kit;

enum class Mode { uniform, weighted };

// An option's value; or else the number of rows that the tensors named PREFIX* agree on.
int64_t rows_from(const HookContext& hook, const char* option, std::string_view prefix) {
  if (hook.option(option).present()) return hook.option(option).integer();
  const sw_named* first = nullptr;
  for (const sw_named* named : hook.tensors()) {
    if (!std::string_view(named->name).starts_with(prefix) || named->tensor->rank == 0) continue;
    if (first == nullptr) first = named;
    require(named->tensor->shape[0] == first->tensor->shape[0], "'", first->name, "' has ",
            first->tensor->shape[0], " rows and '", named->name, "' has ", named->tensor->shape[0]);
  }
  require(first != nullptr, "needs the option '", option, "', or a tensor named ", prefix,
          "NAME to take it from");
  require(first->tensor->shape[0] > 0, "'", first->name, "' has no rows");
  return first->tensor->shape[0];
}

void declare(const HookContext& hook) {
  const std::string output = hook.option("output").string();
  const sw_named* given = hook.find(output);
  // An output that the caller added is a value; one from another hook is a clash.
  if (given != nullptr && (given->roles & SW_ROLE_VALUE) != 0) return;
  hook.provide(output, DType::i64, {rows_from(hook, "batch_size", "batch.")}, 0);
}

Task plan_draw(const HookContext& hook, const Tensor& output) {
  if (hook.option("mode").choice<Mode>() == Mode::uniform) {
    return hook.plan("uniform_indices", {{}, {output}},
                     concat("bound: ", rows_from(hook, "rows", "data.")));
  }
  const Tensor weights = hook.need(hook.option("weights").string());
  return hook.plan(
      "multinomial",
      {{weights.reshaped({1, weights.count()})}, {output.reshaped({1, output.count()})}},
      "replacement: true");
}

void plan(const HookContext& hook) {
  hook.schedule(Stage::batch, plan_draw(hook, hook.need(hook.option("output").string())));
}

}  // namespace

void add_sampler(Plugin& plugin) {
  plugin.hook(
      {"sampler",
       "Draws the row numbers of each batch.",
       {Option::choice("mode", "uniform", "uniform|weighted", "Both draw with replacement."),
        Option::integer("batch_size", Option::kOptional, "By default, the rows of batch.*.")
            .at_least(1),
        Option::integer("rows", Option::kOptional, "By default, the rows of data.*.").at_least(1),
        Option::string("weights", "row_weights",
                       "weighted: the tensor with a weight for each row."),
        Option::string("output", "batch.indices",
                       "The tensor to fill. It is provided if need be.")}},
      declare, plan);
}

}  // namespace stepwell::sampling
