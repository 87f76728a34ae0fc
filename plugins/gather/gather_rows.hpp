#pragma once

#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/packet.hpp>
#include <stepwell/plugin/plugin.hpp>

namespace stepwell::gather {

using namespace kit;

struct Gather {
  Tensor table, output;
  Indices indices;
  float scale;
  Reporter reporter;
  int32_t out_of_range;

  // Otherwise rows are copied as bytes, whatever their dtype.
  bool converts() const { return table.dtype() != output.dtype() || scale != 1; }
};

SW_INLINE bool is_within(int64_t index, int64_t rows) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(rows);
}

template <class To, class From>
SW_INLINE To scaled(From value, float scale) {
  return convert<To>(convert<float>(value) * scale);
}

// Calls body(From{}, To{}) for the conversion that `gather` asks for.
template <class Body>
Task visit_conversion(const Gather& gather, const Body& body) {
  const DType from = gather.table.dtype();
  const DType to = gather.output.dtype();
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
Task plan_on_cuda(const Gather& gather);

}  // namespace stepwell::gather
