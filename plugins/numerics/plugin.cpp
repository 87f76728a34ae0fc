#include "guard.hpp"
#include "reduction.hpp"
#include "summary.hpp"

STEPWELL_PLUGIN(numerics, plugin) {
  using namespace stepwell::numerics;
  for (const auto add : {add_guard, add_check_numerics, add_statistics, add_reduce}) add(plugin);
}
