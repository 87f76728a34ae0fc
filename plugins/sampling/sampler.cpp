#include "fills.hpp"
#include "sampling.hpp"

namespace stepwell::sampling {
namespace {

enum class Mode { uniform, shuffled, weighted, balanced };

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
  int64_t rows = rows_from(hook, "batch_size", "batch.");
  if (hook.option("batch_size").present()) {
    require(rows >= hook.ranks(), "a batch of ", rows, " is too small for ", hook.ranks(),
            " ranks");
    rows = share_of(rows, hook.rank(), hook.ranks());
  }
  hook.provide(output, DType::i64, {rows}, 0);
}

// The labels are read once, here, to list the rows of each class.
Task plan_balanced(const HookContext& hook, const Tensor& output) {
  const Tensor table = hook.need(hook.option("labels").string());
  require(table.rank() == 1 && table.count() > 0 && table.is_contiguous() &&
              table.dtype() >= DType::i64,
          "the labels must be a contiguous [rows] of integers, not ", table);
  const auto labels = hook.read<int64_t>(table, DType::i64);
  std::vector<int64_t> rows(labels.size());
  std::ranges::iota(rows, 0);
  std::ranges::stable_sort(rows, {}, [&](int64_t row) { return labels[row]; });
  std::vector<int64_t> starts = {0};
  for (int64_t i = 1; i <= std::ssize(rows); ++i) {
    if (i == std::ssize(rows) || labels[rows[i]] != labels[rows[i - 1]]) starts.push_back(i);
  }
  return plan_fill(hook,
                   BalancedIndices{Indices(output, "the output", table.count()), output.count(),
                                   std::ssize(starts) - 1, hook.upload(starts), hook.upload(rows)});
}

Task plan_draw(const HookContext& hook, const Tensor& output) {
  const auto mode = hook.option("mode").choice<Mode>();
  if (mode == Mode::balanced) return plan_balanced(hook, output);
  if (mode == Mode::weighted) {
    const Tensor weights = hook.need(hook.option("weights").string());
    return hook.plan(
        "multinomial",
        {{weights.reshaped({1, weights.count()})}, {output.reshaped({1, output.count()})}},
        "replacement: true");
  }
  return hook.plan(mode == Mode::uniform ? "uniform_indices" : "shuffled_indices", {{}, {output}},
                   concat("bound: ", rows_from(hook, "rows", "data.")));
}

// Every rank draws the whole batch, as one process would, and keeps its own slice.
void plan(const HookContext& hook) {
  const Tensor output = hook.output(hook.option("output").string());
  if (hook.ranks() == 1) return hook.schedule(Stage::batch, plan_draw(hook, output));
  const auto rows = hook.from_each_rank(output.count());
  const int64_t first = std::reduce(rows.begin(), rows.begin() + hook.rank());
  const Tensor whole = hook.allocate(output.dtype(), {std::reduce(rows.begin(), rows.end())});
  const Tensor own = whole.rows(first, first + output.count()).reshaped(output.shape());
  hook.schedule(Stage::batch,
                in_turn({plan_draw(hook, whole), hook.plan("copy", {{own}, {output}})}));
}

}  // namespace

void add_sampler(Plugin& plugin) {
  plugin.hook(
      {"sampler",
       "Draws the row numbers of each batch.",
       {Option::choice("mode", "uniform", "uniform|shuffled|weighted|balanced",
                       "shuffled has each row once an epoch; the others draw with replacement."),
        Option::integer("batch_size", Option::kOptional,
                        "Over all ranks. By default, each has the rows of its batch.*.")
            .at_least(1),
        Option::integer("rows", Option::kOptional, "By default, the rows of data.*.").at_least(1),
        Option::string("weights", "row_weights",
                       "weighted: the tensor with a weight for each row."),
        Option::string("labels", "data.labels", "balanced: the tensor with a class for each row."),
        Option::string("output", "batch.indices",
                       "The tensor to fill. It is provided if need be.")},
       SW_CAPTURE_SAFE | SW_RUNS_AHEAD},
      declare, plan);
}

}  // namespace stepwell::sampling
