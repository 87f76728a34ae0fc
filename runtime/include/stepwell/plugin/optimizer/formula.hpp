// What an optimizer's author writes: a class template over T, which is float or double, with
//
//   static constexpr State state[]         its values for each element, zero at first; up to four
//   static constexpr T largest_gradient    a step with a larger one is skipped
//   Formula(const Update&)                 works out the step's constants, once for many elements
//   void operator()(T& weight, T gradient, T* state) const
//
// and, if it needs them,
//
//   static void check(const Context&)      refuses options that do not go together
//   T direction(T weight, T gradient, T* state) const
//                                          a trial pass, whose norm the real one is then given
#pragma once

#include <array>
#include <stepwell/options.hpp>
#include <stepwell/scalar.hpp>

namespace stepwell::kit {

inline constexpr int kMaxStates = 4;

struct State {
  const char* name;
  bool nonnegative = false;       // Compact state then has twice as many levels for it.
  const char* only_if = nullptr;  // If this option is zero or false it is not kept, and reads as 0.
};

// Bounds for `largest_gradient`, with room for a sum of 10^8 terms.
template <class T>
inline constexpr T kSummable = static_cast<T>(sizeof(T) == 4 ? 1e30 : 1e300);
template <class T>
inline constexpr T kSquarable = static_cast<T>(sizeof(T) == 4 ? 1e15 : 1e150);

constexpr Option learning_rate(const char* fallback) {
  return Option::number("lr", fallback, "The learning rate, before the schedule.")
      .at_least(0)
      .live();
}

// One parameter's update.
struct Update {
  double lr;      // After the schedule.
  int64_t count;  // This parameter's updates, this one included.
  double weight_norm, direction_norm;
  const double* numbers;

  // The numbers in the options after `lr`, in schema order. A flag is 0 or 1.
  template <size_t kCount>
  SW_INLINE std::array<double, kCount> options() const {
    std::array<double, kCount> values{};
    for (size_t i = 0; i < kCount; ++i) values[i] = numbers[i];
    return values;
  }
};

// By squaring: far quicker than pow on a GPU, and the same bits on both devices.
SW_INLINE double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

template <class Formula>
inline constexpr int kStatesOf = sizeof(Formula::state) / sizeof(State);

template <class Formula>
concept Layerwise = requires { &Formula::direction; };

}  // namespace stepwell::kit
