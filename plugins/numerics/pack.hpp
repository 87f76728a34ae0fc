// A contiguous copy of a tensor that has gaps, for the scan to read.
#pragma once

#include <stepwell/plugin/plugin.hpp>

#include "axes.hpp"

namespace stepwell::numerics {

using namespace kit;

struct Pack {
  const char* from;
  char* to;
  Axes axes;
  int64_t count;
  int32_t width;

  SW_INLINE void move(int64_t element) const {
    const Axes::Offsets offsets = axes.locate(element);
    for (int i = 0; i < width; ++i) to[offsets.to * width + i] = from[offsets.from * width + i];
  }
};

Task plan_pack(const Context& context, const Tensor& from, const Tensor& to);
Task plan_on_cuda(const Pack& pack);

}  // namespace stepwell::numerics
