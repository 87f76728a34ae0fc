// SGD with momentum, which pulls each weight back to where it began instead of to zero.
#include <stepwell/plugin/optimizer.hpp>

using namespace stepwell;
using namespace stepwell::kit;

template <class T>
struct AnchoredSgd {
  static constexpr State state[] = {{"velocity"}, {"anchor"}};
  static constexpr T largest_gradient = kSummable<T>;

  T lr, momentum, pull;
  bool is_first;

  SW_INLINE explicit AnchoredSgd(const Update& update)
      : lr(update.lr),
        momentum(update.options<2>()[0]),
        pull(update.options<2>()[1]),
        is_first(update.count == 1) {}

  SW_INLINE void operator()(T& weight, T gradient, T* state) const {
    T &velocity = state[0], &anchor = state[1];
    if (is_first) anchor = weight;  // State can start from the weight,
    if (gradient == 0) return;      // and an element can be left alone.
    velocity = momentum * velocity + gradient + pull * (weight - anchor);
    weight -= lr * velocity;
  }
};

STEPWELL_PLUGIN(anchored_sgd, plugin) {
  add_optimizer<AnchoredSgd>(
      plugin, {"anchored_sgd",
               "SGD that stays near the first weights, and skips elements with no gradient.",
               {learning_rate("1e-2"), Option::number("momentum", "0.9", "What carries over."),
                Option::number("pull", "1e-4", "How hard the first weights pull.").at_least(0)}});
}
