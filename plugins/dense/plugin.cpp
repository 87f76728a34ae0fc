#include "aggregate.hpp"
#include "layers.hpp"

STEPWELL_PLUGIN(dense, plugin) {
  using namespace stepwell::dense;
  for (const auto add : {add_layers, add_cross_entropy, add_aggregates}) add(plugin);
}
