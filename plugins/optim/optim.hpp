#pragma once

#include <stepwell/plugin/optimizer/formula.hpp>
#include <stepwell/plugin/plugin.hpp>

namespace stepwell::optim {

using namespace kit;

void add_adam(Plugin& plugin);
void add_sgd(Plugin& plugin);
void add_adagrad(Plugin& plugin);
void add_rmsprop(Plugin& plugin);
void add_lion(Plugin& plugin);
void add_lamb(Plugin& plugin);
void add_ema(Plugin& plugin);

// Options that several formulas have.
constexpr Option betas(const char* fallback) {
  return Option::number("betas", fallback, "How slowly the two running averages forget.")
      .list(2)
      .at_least(0)
      .below(1)
      .live();
}
constexpr Option eps(const char* fallback) {
  return Option::number("eps", fallback, "Added to the denominator.").at_least(0).live();
}
constexpr Option weight_decay(const char* fallback) {
  return Option::number("weight_decay", fallback, "How strongly weights are pulled toward zero.")
      .at_least(0)
      .live();
}
inline constexpr Option kMomentum =
    Option::number("momentum", "0", "The share of the last step that carries over.")
        .at_least(0)
        .at_most(1)
        .live()
        .zero_is_off();

}  // namespace stepwell::optim
