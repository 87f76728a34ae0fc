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
          static_cast<float>(context.option("scale").number()),
          {TableLayout(context, table), Indices(indices, "the indices"), output.data<char>(),
           output.stride(0) * width_of(output.dtype()), context.option("padded").flag(),
           context.reporter(),
           context.label(concat("index {0} at position {1} is outside the table's ", table.size(0),
                                " rows"))}};
}

// `move(from, to)` handles one row.
template <class Move>
Task gather_on_cpu(const Context& context, const Gather& gather, Move move) {
  constexpr int64_t kBytesPerPiece = 1 << 16;
  constexpr int64_t kRowsAtOnce = 16;  // Random rows miss the cache: ask for several first.
  const int64_t row_bytes = gather.output.count(1) * width_of(gather.output.dtype());
  const auto gather_range = [=, lookup = gather.lookup](int64_t begin, int64_t end) {
    for (; begin < end; begin += kRowsAtOnce) {
      const int64_t count = lesser(kRowsAtOnce, end - begin);
      const char* sources[kRowsAtOnce];
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = lookup.position(begin + i);
        sources[i] = position >= 0 ? lookup.table.shard(position).row(position) : nullptr;
        __builtin_prefetch(sources[i]);
      }
      for (int64_t i = 0; i < count; ++i) {
        char* to = lookup.output_row(begin + i);
        sources[i] != nullptr ? move(sources[i], to) : void(std::fill_n(to, row_bytes, 0));
      }
    }
  };
  return [=](Stream) {
    if (context.step()->halted != 0) return;
    parallel_ranges(context, gather.output.size(0), kBytesPerPiece / (row_bytes + 1) + 1,
                    gather_range);
  };
}

Task plan(const Context& context, const Operands& operands) {
  const Gather gather = describe(context, operands);
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, gather);
  }
  const int64_t width = gather.table.count(1);
  if (!converts(gather.table, gather.output, gather.scale)) {
    const auto copying = [&](auto bytes) {
      return gather_on_cpu(context, gather,
                           [bytes](const char* from, char* to) { std::memcpy(to, from, bytes); });
    };
    // Rows as short as labels take less time than a call.
    const size_t bytes = width * width_of(gather.table.dtype());
    return bytes == 4   ? copying(std::integral_constant<size_t, 4>{})
           : bytes == 8 ? copying(std::integral_constant<size_t, 8>{})
                        : copying(bytes);
  }
  return visit_conversion(gather.table, gather.output, [&]<class From, class To>(From, To) {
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
  plugin.op(
      {"gather_rows",
       "table [n, ...], indices [m] -> [m, ...]. Converts to the output's dtype.",
       {Option::number("scale", "1", "Multiplies each value."),
        Option::flag("padded", "false", "The index -1 gives a row of zeros, and is no fault.")},
       SW_CAPTURE_SAFE | SW_READS_TABLES},
      kAllDTypes, plan);
}

}  // namespace stepwell::gather
