#include "world.hpp"

STEPWELL_PLUGIN(distributed, plugin) {
  stepwell::distributed::add_data_parallel(plugin);
  stepwell::distributed::add_combine(plugin);
}
