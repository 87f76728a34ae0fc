#pragma once

#include <stepwell/plugin/plugin.hpp>

namespace stepwell::sampling {

void add_multinomial(kit::Plugin& plugin);
void add_prepared(kit::Plugin& plugin);
void add_fills(kit::Plugin& plugin);
void add_neighbour_ops(kit::Plugin& plugin);
void add_neighbours_hook(kit::Plugin& plugin);
void add_sampler(kit::Plugin& plugin);

}  // namespace stepwell::sampling
