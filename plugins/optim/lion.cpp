#include <stepwell/plugin/optimizer.hpp>

#include "optim.hpp"

namespace stepwell::optim {
namespace {

// Chen et al., "Symbolic Discovery of Optimization Algorithms", arXiv 2302.06675.
template <class T>
struct Lion {
  static constexpr State state[] = {{"exp_avg"}};
  static constexpr T largest_gradient = kSummable<T>;

  T lr, take1, take2, shrink;

  SW_INLINE explicit Lion(const Update& update) {
    const auto [b1, b2, decay] = update.options<3>();
    lr = update.lr;
    take1 = 1 - b1;
    take2 = 1 - b2;
    shrink = 1 - update.lr * decay;
  }

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    T& mean = state[0];
    const T blend = mean + take1 * (gradient - mean);
    weight = weight * shrink - (blend == 0 ? 0 : std::copysign(lr, blend));
    mean += take2 * (gradient - mean);
  }
};

}  // namespace

void add_lion(Plugin& plugin) {
  add_optimizer<Lion>(plugin, {"lion",
                               "Lion: steps by the sign of a running average.",
                               {learning_rate("1e-4"), betas("[0.9, 0.99]"), weight_decay("0")}});
}

}  // namespace stepwell::optim
