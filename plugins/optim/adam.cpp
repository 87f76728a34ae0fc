#include <stepwell/plugin/optimizer.hpp>

#include "optim.hpp"

namespace stepwell::optim {
namespace {

template <class T>
struct Adam {
  static constexpr State state[] = {{"exp_avg"},
                                    {.name = "exp_avg_sq", .nonnegative = true},
                                    {"max_exp_avg_sq", true, "amsgrad"}};
  static constexpr T largest_gradient = kSquarable<T>;

  T take1, beta2, take2, eps, l2, shrink, step_size, unbias2;

  SW_INLINE explicit Adam(const Update& update) {
    const auto [b1, b2, epsilon, decay, decoupled] = update.options<5>();
    take1 = 1 - b1;
    beta2 = b2;
    take2 = 1 - b2;
    eps = epsilon;
    l2 = decoupled != 0 ? 0 : decay;
    shrink = decoupled != 0 ? 1 - update.lr * decay : 1;
    step_size = update.lr / (1 - power(b1, update.count));
    unbias2 = 1 / std::sqrt(1 - power(b2, update.count));
  }

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    T &mean = state[0], &square = state[1], &peak = state[2];
    gradient = multiply_add(l2, weight, gradient);
    mean = multiply_add(take1, gradient - mean, mean);
    square = multiply_add(take2 * gradient, gradient, beta2 * square);
    peak = greater(square, peak);  // Without amsgrad the peak reads as zero, so this is `square`.
    weight = multiply_add(-step_size, mean / multiply_add(std::sqrt(peak), unbias2, eps),
                          weight * shrink);
  }
};

std::vector<Option> options(const char* decay, const char* decoupled) {
  return {learning_rate("1e-3"),
          betas("[0.9, 0.999]"),
          eps("1e-8"),
          weight_decay(decay),
          Option::flag("decoupled_weight_decay", decoupled,
                       "Shrink the weights directly, instead of adding to the gradient."),
          Option::flag("amsgrad", "false", "Divide by the largest second moment so far.")};
}

}  // namespace

void add_adam(Plugin& plugin) {
  add_optimizer<Adam>(plugin, {"adam", "Adam, as torch.optim.Adam.", options("0", "false")});
  add_optimizer<Adam>(plugin, {"adamw", "AdamW, as torch.optim.AdamW.", options("0.01", "true")});
}

}  // namespace stepwell::optim
