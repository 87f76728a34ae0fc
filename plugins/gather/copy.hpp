#pragma once

#include <stepwell/plugin/plugin.hpp>

namespace stepwell::gather {

// The work of one block, or of one call on a CPU thread.
struct CopyPiece {
  static constexpr int32_t kBytes = 16 << 10;

  const char* from;
  char* to;
  int32_t bytes;
};

void add_copy(kit::Plugin& plugin);
kit::Task plan_on_cuda(const kit::Context& context, const std::vector<CopyPiece>& pieces);

}  // namespace stepwell::gather
