// One read of a list of tensors, which leaves the statistics of each.
#pragma once

#include <stepwell/plugin/tally.hpp>

namespace stepwell::numerics {

using namespace kit;

// Chunk::item indexes both arrays. A tensor whose data is null gets empty statistics.
struct Scan {
  const sw_binding* tensors;
  Statistics* statistics;
  ChunkTable<Statistics> table;
};

Task plan_scan(const Context& context, const std::vector<ChunkItem>& items,
               const sw_binding* tensors, Statistics* statistics);
Task plan_scan_on_cuda(const Scan& scan);

}  // namespace stepwell::numerics
