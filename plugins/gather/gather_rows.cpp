#include "gather_rows.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::gather {
namespace {

Gather describe(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 2 && operands.outputs.size() == 1,
          "takes a table and indices, and gives one output");
  const Tensor& table = operands.inputs[0];
  const Tensor& indices = operands.inputs[1];
  const Tensor& output = operands.outputs[0];
  require(table.rank() > 0 && indices.rank() == 1, "takes a table [n, ...] and indices [m], not ",
          table, " and ", indices);
  Shape expected = table.shape();
  expected[0] = indices.size(0);
  require(output.shape() == expected, "the output must have the shape of ",
          Tensor(nullptr, output.dtype(), expected, output.memory()), ", not ", output);
  require(table.is_contiguous(1) && output.is_contiguous(1),
          "each row of the table and of the output must be contiguous");
  return {table,
          output,
          Indices(indices, "the indices"),
          static_cast<float>(context.option("scale").number()),
          context.reporter(),
          context.label(
              concat("index {0} at position {1} is outside the table's ", table.size(0), " rows"))};
}

// `move(from, to)` handles one row.
template <class Move>
Task gather_on_cpu(const Context& context, const Gather& gather, Move move) {
  constexpr int64_t kBytesPerPiece = 1 << 16;
  constexpr int64_t kRowsAhead = 8;  // Random rows miss the cache: ask for them early.
  const int64_t rows = gather.table.size(0);
  const int64_t row_bytes = gather.output.count(1) * width_of(gather.output.dtype());
  const int64_t from_stride = gather.table.stride(0) * width_of(gather.table.dtype());
  const int64_t to_stride = gather.output.stride(0) * width_of(gather.output.dtype());
  const auto gather_range = [=](int64_t begin, int64_t end) {
    const char* table = gather.table.data<char>();
    for (int64_t at = begin; at < end; ++at) {
      const int64_t ahead = gather.indices[lesser(at + kRowsAhead, end - 1)];
      if (is_within(ahead, rows)) __builtin_prefetch(table + ahead * from_stride);
      const int64_t index = gather.indices[at];
      char* to = gather.output.data<char>() + at * to_stride;
      if (is_within(index, rows)) {
        move(table + index * from_stride, to);
      } else {
        std::fill_n(to, row_bytes, 0);
        gather.reporter.report(message(SW_RECORD_FAULT, gather.out_of_range, index, at));
      }
    }
  };
  return [=](Stream) {
    if (gather.reporter.step->halted != 0) return;
    parallel_ranges(context, gather.output.size(0), kBytesPerPiece / (row_bytes + 1) + 1,
                    gather_range);
  };
}

Task plan(const Context& context, const Operands& operands) {
  const Gather gather = describe(context, operands);
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(gather);
  }
  const int64_t width = gather.table.count(1);
  if (!gather.converts()) {
    const int64_t bytes = width * width_of(gather.table.dtype());
    return gather_on_cpu(context, gather,
                         [bytes](const char* from, char* to) { std::copy_n(from, bytes, to); });
  }
  return visit_conversion(gather, [&]<class From, class To>(From, To) {
    return gather_on_cpu(
        context, gather, [width, scale = gather.scale](const void* from, void* to) {
          SW_LANES
          for (int64_t i = 0; i < width; ++i) {
            static_cast<To*>(to)[i] = scaled<To>(static_cast<const From*>(from)[i], scale);
          }
        });
  });
}

}  // namespace

void add_gather_rows(Plugin& plugin) {
  std::array<DType, SW_DTYPE_COUNT> all{};
  for (int32_t i = 0; i < SW_DTYPE_COUNT; ++i) all[i] = DType{i};
  plugin.op({"gather_rows",
             "table [n, ...], indices [m] -> [m, ...]. Converts to the output's dtype.",
             {Option::number("scale", "1", "Multiplies each value.")}},
            all, plan);
}

}  // namespace stepwell::gather
