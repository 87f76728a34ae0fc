#include <iomanip>

#include "gather_rows.hpp"

namespace stepwell::gather {
namespace {

std::vector<const sw_named*> tables(const HookContext& hook) {
  const std::string prefix = hook.option("from").string() + ".";
  auto all = hook.tensors();
  std::erase_if(all, [&](const sw_named* named) {
    return !std::string_view(named->name).starts_with(prefix);
  });
  all = hook.select(all, "tables", [](const sw_named* named) { return named->name; });
  require(!all.empty(), "has no table to read; add one named ", prefix, "NAME");
  return all;
}

std::string batch_name(const HookContext& hook, const sw_named* table) {
  return hook.option("to").string() + (table->name + hook.option("from").string().size());
}

void declare(const HookContext& hook) {
  const Tensor indices = hook.need(hook.option("indices").string());
  for (const sw_named* table : tables(hook)) {
    if (hook.find(batch_name(hook, table)) != nullptr) continue;
    Shape shape = tensor_of(table).shape();
    require(!shape.empty(), "the table '", table->name, "' has no rows");
    shape[0] = indices.count();
    const DType stored = tensor_of(table).dtype();
    const bool converted =
        hook.option("dtype").present() && (is_float(stored) || stored == DType::u8);
    hook.provide(batch_name(hook, table),
                 converted ? kFloatDTypes.at(hook.option("dtype").integer() + 1) : stored, shape,
                 SW_ROLE_VALUE);
  }
}

void plan(const HookContext& hook) {
  const Tensor indices = hook.need(hook.option("indices").string());
  const double scale = hook.option("scale").number();
  bool any_scaled = false;
  for (const sw_named* table : tables(hook)) {
    const Tensor batch = hook.output(batch_name(hook, table));
    const bool scales = is_float(batch.dtype());
    any_scaled |= scales;
    hook.schedule(Stage::batch,
                  hook.plan("gather_rows", {{tensor_of(table), indices}, {batch}},
                            concat(std::setprecision(17), "{scale: ", scales ? scale : 1,
                                   ", padded: ", hook.option("padded").string(), "}")));
  }
  require(any_scaled || scale == 1, "'scale' needs a floating-point batch.NAME to write to");
}

}  // namespace

void add_gather_hook(Plugin& plugin) {
  plugin.hook(
      {"gather",
       "Copies the drawn rows of each table data.NAME to batch.NAME, which it provides if need be.",
       {Option::string("tables", "['*']", "Patterns for the names of its tables.").list(),
        Option::string("exclude", "[]", "Patterns for names to leave out.").list(),
        Option::string("indices", "batch.indices", "The tensor of row numbers."),
        Option::string("from", "data", "What its tables' names begin with."),
        Option::string("to", "batch", "What its batches' names begin with."),
        Option::flag("padded", "false", "The index -1 gives a row of zeros."),
        Option::choice("dtype", Option::kOptional, "f32|f16|bf16",
                       "Of the batches that it provides for u8 and float tables."),
        Option::number("scale", "1", "Multiplies the values of floating-point batches.")},
       SW_CAPTURE_SAFE | SW_RUNS_AHEAD},
      declare, plan);
}

}  // namespace stepwell::gather
