#include "copy.hpp"
#include "gather_rows.hpp"

STEPWELL_PLUGIN(gather, plugin) {
  using namespace stepwell::gather;
  for (const auto add : {add_gather_rows, add_gather_hook, add_copy}) add(plugin);
}
