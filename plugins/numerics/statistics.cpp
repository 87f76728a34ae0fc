#include "pack.hpp"
#include "scan.hpp"

namespace stepwell::numerics {
namespace {

// The width of an output that has a row for each input.
int32_t columns_of(const Tensor& output, int64_t rows, bool fits, int64_t least, int64_t most,
                   const char* wanted) {
  const int64_t columns = output.rank() > 0 ? output.size(output.rank() - 1) : 0;
  require(fits && output.is_contiguous() && columns >= least && columns <= most &&
              output.count() == rows * columns,
          "for ", rows, " inputs, it needs a contiguous ", wanted, ", not ", output);
  return static_cast<int32_t>(columns);
}

Summary describe_outputs(const Context& context, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& outputs, bool narrows) {
  require(outputs.size() == (narrows ? 3 : 2),
          "gives counts and values, and with 'range', shares too");
  const int64_t rows = std::ssize(inputs);
  Summary summary{outputs[0].data<int64_t>(),
                  columns_of(outputs[0], rows, outputs[0].dtype() == DType::i64, 3, 4,
                             "i64 [inputs, 3 or 4] for counts"),
                  outputs[1].data(),
                  outputs[1].dtype(),
                  columns_of(outputs[1], rows, is_float(outputs[1].dtype()), 3, 4,
                             "float [inputs, 3 or 4] for values"),
                  nullptr,
                  nullptr};
  if (narrows) {
    columns_of(outputs[2], rows, outputs[2].dtype() == DType::f32, 2, 2,
               "f32 [inputs, 2] for shares");
    summary.shares = outputs[2].data<float>();
  }
  if (!std::ranges::all_of(inputs, [](const Tensor& input) { return input.is_contiguous(); })) {
    std::vector<Axes> orders(inputs.size());
    std::ranges::transform(inputs, orders.begin(), Axes::to_row_major);
    summary.orders = context.upload(orders);
  }
  return summary;
}

Task plan(const Context& context, const Operands& operands) {
  require(!operands.inputs.empty() && !operands.outputs.empty(), "needs inputs and outputs");
  std::vector<Task> tasks;
  std::vector<Tensor> inputs = operands.inputs;
  std::vector<sw_binding> bindings;
  std::vector<ChunkItem> items;
  bool only_floats = true;
  for (Tensor& input : inputs) {
    require(has_statistics(input.dtype()), "input ", items.size() + 1, " is ", input,
            ", which has no statistics");
    if (!input.is_dense()) {
      const Tensor packed = context.allocate(input.dtype(), input.shape());
      tasks.push_back(plan_pack(context, input, packed));
      input = packed;
    }
    only_floats &= is_float(input.dtype());
    items.push_back({static_cast<int32_t>(items.size()), {{0, input.count()}}});
    bindings.push_back({input.data(), input.abi().dtype, 0, nullptr});
  }

  Scan scan = inputs.size() > 1 ? list_scan(context, items, context.upload(bindings))
                                : single_scan(context, bindings[0], inputs[0].count());
  if (inputs.size() == 1) scan.table.partials = context.allocate<Statistics>(scan.table.room());
  scan.range = kNarrowRanges[context.option("range").integer()];
  const Tensor& first = operands.outputs[0];
  if (first.dtype() == DType::u8 && operands.outputs.size() == 1) {
    columns_of(first, std::ssize(inputs),
               reinterpret_cast<uintptr_t>(first.data()) % alignof(Statistics) == 0,
               sizeof(Statistics), sizeof(Statistics),
               "and aligned u8 [inputs, sizeof(sw_statistics)] for records");
    scan.records = first.data<Statistics>();
  } else {
    scan.summary = describe_outputs(context, inputs, operands.outputs, scan.range.is_set());
  }
  tasks.push_back(plan_scan(context, scan, only_floats));
  return in_turn(tasks);
}

}  // namespace

void add_statistics(Plugin& plugin) {
  plugin.op(
      {"statistics",
       "Any tensors -> for each, i64 [NaNs, Infs, zeros, optionally the first non-finite index] "
       "and "
       "float [max, min, mean, optionally L2 norm]; or one u8 output of sw_statistics records.",
       {Option::choice(
           "range", "none", kNarrowFormats,
           "Adds an f32 output: the shares that would overflow, and flush to zero, in this.")}},
      kStatisticsDTypes, plan);
}

}  // namespace stepwell::numerics
