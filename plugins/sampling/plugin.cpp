#include "sampling.hpp"

STEPWELL_PLUGIN(sampling, plugin) {
  using namespace stepwell::sampling;
  for (const auto add : {add_multinomial, add_prepared, add_fills, add_sampler, add_neighbour_ops,
                         add_neighbours_hook})
    add(plugin);
}
