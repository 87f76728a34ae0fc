#include "gather_rows.hpp"

STEPWELL_PLUGIN(gather, plugin) {
  stepwell::gather::add_gather_rows(plugin);
  stepwell::gather::add_gather_hook(plugin);
}
