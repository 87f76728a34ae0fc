#include <iomanip>

#include "gather_rows.hpp"

namespace stepwell::gather {
namespace {

constexpr std::string_view kTablePrefix = "data.";

std::vector<const sw_named*> tables(const HookContext& hook) {
  auto all = hook.tensors();
  std::erase_if(all, [](const sw_named* named) {
    return !std::string_view(named->name).starts_with(kTablePrefix);
  });
  all = hook.select(all, "tables", [](const sw_named* named) { return named->name; });
  require(!all.empty(), "has no table to read; add one named data.NAME");
  return all;
}

std::string batch_name(const sw_named* table) {
  return concat("batch.", table->name + kTablePrefix.size());
}

void declare(const HookContext& hook) {
  const Tensor indices = hook.need(hook.option("indices").string());
  for (const sw_named* table : tables(hook)) {
    if (hook.find(batch_name(table)) != nullptr) continue;
    Shape shape = tensor_of(table).shape();
    require(!shape.empty(), "the table '", table->name, "' has no rows");
    shape[0] = indices.count();
    hook.provide(batch_name(table), tensor_of(table).dtype(), shape, SW_ROLE_VALUE);
  }
}

void plan(const HookContext& hook) {
  const Tensor indices = hook.need(hook.option("indices").string());
  const double scale = hook.option("scale").number();
  bool any_scaled = false;
  for (const sw_named* table : tables(hook)) {
    const Tensor batch = hook.need(batch_name(table));
    const bool scales = is_float(batch.dtype());
    any_scaled |= scales;
    hook.schedule(Stage::batch,
                  hook.plan("gather_rows", {{tensor_of(table), indices}, {batch}},
                            concat(std::setprecision(17), "scale: ", scales ? scale : 1)));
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
        Option::number("scale", "1", "Multiplies the values of floating-point batches.")}},
      declare, plan);
}

}  // namespace stepwell::gather
