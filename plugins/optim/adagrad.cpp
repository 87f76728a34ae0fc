#include <stepwell/plugin/optimizer.hpp>

#include "optim.hpp"

namespace stepwell::optim {
namespace {

template <class T>
struct Adagrad {
  static constexpr State state[] = {{.name = "sum", .nonnegative = true}};
  static constexpr T largest_gradient = kSquarable<T>;

  T lr, l2, start, eps;

  SW_INLINE explicit Adagrad(const Update& update) {
    const auto [lr_decay, decay, initial, epsilon] = update.options<4>();
    lr = update.lr / (1 + static_cast<double>(update.count - 1) * lr_decay);
    l2 = decay;
    start = update.count == 1 ? initial : 0;
    eps = epsilon;
  }

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    T& sum = state[0];
    gradient += l2 * weight;
    sum += start + gradient * gradient;
    weight -= lr * (gradient / (std::sqrt(sum) + eps));
  }
};

}  // namespace

void add_adagrad(Plugin& plugin) {
  add_optimizer<Adagrad>(
      plugin, {"adagrad",
               "Adagrad, as torch.optim.Adagrad.",
               {learning_rate("1e-2"),
                Option::number("lr_decay", "0", "Divides the rate by 1 + updates * this.")
                    .at_least(0)
                    .live(),
                weight_decay("0"),
                Option::number("initial_accumulator_value", "0", "Where the sum of squares starts.")
                    .at_least(0),
                eps("1e-10")}});
}

}  // namespace stepwell::optim
