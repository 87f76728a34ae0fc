#include <stepwell/plugin/optimizer.hpp>

using namespace stepwell;
using namespace stepwell::kit;

template <class T>
struct SignSgd {
  static constexpr State state[] = {{"average"}};
  static constexpr T largest_gradient = kSummable<T>;

  T lr, momentum;

  SW_INLINE explicit SignSgd(const Update& update)
      : lr(update.lr), momentum(update.options<1>()[0]) {}

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    state[0] = momentum * state[0] + gradient;
    weight -= state[0] == 0 ? 0 : std::copysign(lr, state[0]);
  }
};

STEPWELL_PLUGIN(sign_sgd, plugin) {
  add_optimizer<SignSgd>(
      plugin, {"sign_sgd",
               "Steps by the sign of the momentum.",
               {learning_rate("1e-3"), Option::number("momentum", "0.9", "What carries over.")}});
}
