#include <stepwell/plugin/optimizer.hpp>

#include "optim.hpp"

namespace stepwell::optim {
namespace {

template <class T>
struct RmsProp {
  static constexpr State state[] = {{.name = "square_avg", .nonnegative = true},
                                    {.name = "grad_avg", .only_if = "centered"},
                                    {.name = "momentum_buffer", .only_if = "momentum"}};
  static constexpr T largest_gradient = kSquarable<T>;

  T lr, alpha, take, take_mean, eps, l2, momentum;

  static void check(const Context& hook) {
    require(!hook.option("centered").flag() || hook.option("state").string() == "full",
            "centered needs state: full, as it divides by a small difference of two moments");
  }

  SW_INLINE explicit RmsProp(const Update& update) {
    const auto [smoothing, epsilon, decay, carried, centered] = update.options<5>();
    lr = update.lr;
    alpha = smoothing;
    take = 1 - smoothing;
    take_mean = centered != 0 ? 1 - smoothing : 0;
    eps = epsilon;
    l2 = decay;
    momentum = carried;
  }

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    T &square = state[0], &mean = state[1], &velocity = state[2];
    gradient += l2 * weight;
    square = alpha * square + take * gradient * gradient;
    mean += take_mean * (gradient - mean);
    const T variance = greater(square - mean * mean, T{0});  // Rounding can take it below zero.
    velocity = momentum * velocity + gradient / (std::sqrt(variance) + eps);
    weight -= lr * velocity;
  }
};

}  // namespace

void add_rmsprop(Plugin& plugin) {
  add_optimizer<RmsProp>(
      plugin,
      {"rmsprop",
       "RMSprop, as torch.optim.RMSprop.",
       {learning_rate("1e-2"),
        Option::number("alpha", "0.99", "How slowly the averages forget.")
            .at_least(0)
            .below(1)
            .live(),
        eps("1e-8"), weight_decay("0"), kMomentum,
        Option::flag("centered", "false", "Divide by the deviation, not the root mean square.")}});
}

}  // namespace stepwell::optim
