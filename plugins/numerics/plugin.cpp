#include "guard.hpp"

STEPWELL_PLUGIN(numerics, plugin) { stepwell::numerics::add_guard(plugin); }
