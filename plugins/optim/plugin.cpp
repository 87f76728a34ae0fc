#include "optim.hpp"

STEPWELL_PLUGIN(optim, plugin) {
  using namespace stepwell::optim;
  for (const auto add :
       {add_adam, add_sgd, add_adagrad, add_rmsprop, add_lion, add_lamb, add_ema}) {
    add(plugin);
  }
}
