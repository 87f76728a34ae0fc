#pragma once

#include "table/shards.hpp"

namespace stepwell::detail {

class Session;

// Copies a host array into new shards: the hottest rows to this GPU and the configured
// peers, and the rest to host memory.
std::shared_ptr<Shards> place_rows(Session& session, const Tensor& rows,
                                   const Placement& placement);

}  // namespace stepwell::detail
