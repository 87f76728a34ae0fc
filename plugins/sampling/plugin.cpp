#include "multinomial.hpp"
#include "sampler.hpp"
#include "uniform_indices.hpp"

STEPWELL_PLUGIN(sampling, plugin) {
  using namespace stepwell::sampling;
  for (const auto add : {add_multinomial, add_uniform_indices, add_sampler}) add(plugin);
}
