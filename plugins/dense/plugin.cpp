#include "cross_entropy.hpp"

STEPWELL_PLUGIN(dense, plugin) {
  stepwell::dense::add_layers(plugin);
  stepwell::dense::add_cross_entropy(plugin);
}
