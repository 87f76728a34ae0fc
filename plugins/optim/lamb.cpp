#include <stepwell/plugin/optimizer.hpp>

#include "optim.hpp"

namespace stepwell::optim {
namespace {

// You et al., "Large Batch Optimization for Deep Learning", arXiv 1904.00962.
template <class T>
struct Lamb {
  static constexpr State state[] = {{"exp_avg"}, {.name = "exp_avg_sq", .nonnegative = true}};
  static constexpr T largest_gradient = kSquarable<T>;

  T take1, take2, unbias1, unbias2, eps, decay, step_size;

  SW_INLINE explicit Lamb(const Update& update) {
    const auto [b1, b2, epsilon, weight_decay] = update.options<4>();
    take1 = 1 - b1;
    take2 = 1 - b2;
    unbias1 = 1 / (1 - power(b1, update.count));
    unbias2 = 1 / (1 - power(b2, update.count));
    eps = epsilon;
    decay = weight_decay;
    const bool measurable = update.weight_norm > 0 && update.direction_norm > 0;
    step_size = update.lr * (measurable ? update.weight_norm / update.direction_norm : 1);
  }

  SW_INLINE T direction(T weight, T gradient, T* state) const {
    T &mean = state[0], &square = state[1];
    mean += take1 * (gradient - mean);
    square += take2 * (gradient * gradient - square);
    return mean * unbias1 / (std::sqrt(square * unbias2) + eps) + decay * weight;
  }

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    weight -= step_size * direction(weight, gradient, state);
  }
};

}  // namespace

void add_lamb(Plugin& plugin) {
  add_optimizer<Lamb>(
      plugin, {"lamb",
               "LAMB: Adam with each tensor's step scaled to the size of its weights.",
               {learning_rate("1e-3"), betas("[0.9, 0.999]"), eps("1e-6"), weight_decay("0.01")}});
}

}  // namespace stepwell::optim
