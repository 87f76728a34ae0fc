#pragma once

#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/packet.hpp>
#include <stepwell/plugin/plugin.hpp>

#include "table_layout.hpp"

namespace stepwell::gather {

using namespace kit;

// From a row of the output to a row of the table.
struct Lookup {
  TableLayout table;
  Indices indices;
  char* output;
  int64_t output_stride;  // In bytes.
  bool is_padded;
  Reporter reporter;
  int32_t out_of_range;

  SW_INLINE char* output_row(int64_t at) const { return output + at * output_stride; }

  // Negative for a row of zeros.
  SW_INLINE int64_t position(int64_t at) const { return position(at, indices[at]); }
  SW_INLINE int64_t position(int64_t at, int64_t index) const {
    if (is_within(index, table.rows())) return table.position(index);
    if (!is_padded || index != kPadding) report(index, at);
    return -1;
  }

 private:
  // Out of line, so that it takes no registers from the copying.
#ifdef __CUDACC__
  __host__ __device__ __noinline__
#endif
      void report(int64_t index, int64_t at) const {
    reporter.report(message(SW_RECORD_FAULT, out_of_range, index, at));
  }
};

struct Gather {
  Tensor table, output;
  float scale;
  Lookup lookup;
};

// Otherwise rows are copied as bytes, whatever their dtype.
inline bool converts(const Tensor& table, const Tensor& output, float scale) {
  return table.dtype() != output.dtype() || scale != 1;
}

template <class To, class From>
SW_INLINE To scaled(From value, float scale) {
  return convert<To>(convert<float>(value) * scale);
}

// Calls body(From{}, To{}).
template <class Body>
Task visit_conversion(const Tensor& table, const Tensor& output, const Body& body) {
  const DType from = table.dtype();
  const DType to = output.dtype();
  const auto narrow = [](DType dtype) { return is_float(dtype) && dtype != DType::f64; };
  require((narrow(from) || from == DType::u8) && narrow(to), "cannot convert or scale ", from,
          " to ", to, "; it takes u8, f32, f16 or bf16 to f32, f16 or bf16");
  const auto visit_from = [&](auto from_value) {
    return visit_stored<float>(to, [&](auto to_value) { return body(from_value, to_value); });
  };
  return from == DType::u8 ? visit_from(uint8_t{}) : visit_stored<float>(from, visit_from);
}

void add_gather_rows(Plugin& plugin);
void add_gather_hook(Plugin& plugin);
Task plan_on_cuda(const Context& context, const Gather& gather);

}  // namespace stepwell::gather
