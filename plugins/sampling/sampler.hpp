#pragma once

#include <stepwell/plugin/plugin.hpp>

namespace stepwell::sampling {

void add_sampler(kit::Plugin& plugin);

}  // namespace stepwell::sampling
