#include <stepwell/plugin/optimizer.hpp>

#include "optim.hpp"

namespace stepwell::optim {
namespace {

template <class T>
struct Sgd {
  static constexpr State state[] = {{.name = "momentum_buffer", .only_if = "momentum"}};
  static constexpr T largest_gradient = kSummable<T>;

  T lr, momentum, take, l2;
  bool nesterov;

  static void check(const Context& hook) {
    require(!hook.option("nesterov").flag() ||
                (hook.option("momentum").number() > 0 && hook.option("dampening").number() == 0),
            "nesterov needs a momentum above zero, and no dampening");
  }

  SW_INLINE explicit Sgd(const Update& update) {
    const auto [carried, dampening, decay, look_ahead] = update.options<4>();
    lr = update.lr;
    momentum = carried;
    take = update.count == 1 || carried == 0 ? 1 : 1 - dampening;
    l2 = decay;
    nesterov = look_ahead != 0;
  }

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    T& velocity = state[0];
    gradient += l2 * weight;
    velocity = momentum * velocity + take * gradient;
    weight -= lr * (nesterov ? gradient + momentum * velocity : velocity);
  }
};

}  // namespace

void add_sgd(Plugin& plugin) {
  add_optimizer<Sgd>(
      plugin,
      {"sgd",
       "Gradient descent with momentum, as torch.optim.SGD.",
       {learning_rate("1e-3"), kMomentum,
        Option::number("dampening", "0", "The share of each gradient that momentum ignores.")
            .at_least(0)
            .at_most(1)
            .live(),
        weight_decay("0"), Option::flag("nesterov", "false", "Use Nesterov's momentum.")}});
}

}  // namespace stepwell::optim
