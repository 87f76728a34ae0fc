#pragma once

#include <bit>
#include <stepwell/plugin/context.hpp>

namespace stepwell::gather {

// Positions in a table, each with the row of the output that wants it.
struct Requests {
  uint64_t* positions;
  uint32_t* slots;
};

// By position, none of which is above `largest`.
kit::Task plan_sort(const kit::Context& context, Requests from, Requests to, int64_t count,
                    uint64_t largest);

}  // namespace stepwell::gather
