#pragma once

#include <stepwell/plugin/plugin.hpp>

#include "commit.hpp"
#include "decision.hpp"

namespace stepwell::numerics {

// The guard, and the hooks that configure it.
void add_guard(Plugin& plugin);

Task plan_on_cuda(const Decision& decision);
Task plan_on_cuda(const Commit& commit);

}  // namespace stepwell::numerics
