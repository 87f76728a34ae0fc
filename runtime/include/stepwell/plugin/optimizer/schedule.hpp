// Learning-rate schedules, computed on the device from the update count.
#pragma once

#include <numbers>
#include <stepwell/plugin/context.hpp>
#include <stepwell/plugin/optimizer/formula.hpp>

namespace stepwell::kit {

inline constexpr std::array kScheduleOptions = {
    Option::choice("schedule.type", "constant", "constant|linear|cosine|step|wsd",
                   "How the rate falls after the warm-up. wsd holds it, then decays linearly."),
    Option::integer("schedule.steps", "0", "The update at which linear, cosine and wsd end.")
        .at_least(0)
        .live(),
    Option::integer("schedule.warmup", "0", "Updates over which the rate rises linearly to lr.")
        .at_least(0)
        .live(),
    Option::number("schedule.final", "0", "The last rate, as a share of lr.")
        .at_least(0)
        .at_most(1)
        .live(),
    Option::integer("schedule.decay_steps", "0", "wsd: the decay's length; 0 is a tenth of steps.")
        .at_least(0)
        .live(),
    Option::integer("schedule.step_size", "0", "step: the updates between two drops.")
        .at_least(0)
        .live(),
    Option::number("schedule.gamma", "0.1", "step: what each drop multiplies the rate by.")
        .above(0)
        .at_most(1)
        .live(),
};

// Lies over the numbers of those options in device memory.
struct Schedule {
  enum class Type { constant, linear, cosine, step, wsd };

  double type, steps, warmup, final, decay_steps, step_size, gamma;

  static const Schedule* from_options(const Context& hook) {
    const Value type = hook.option("schedule.type");
    const int64_t steps = hook.option("schedule.steps").integer();
    const int64_t warmup = hook.option("schedule.warmup").integer();
    if (type.choice<Type>() == Type::step) {
      require(hook.option("schedule.step_size").integer() > 0,
              "a step schedule needs 'step_size', the updates between two drops");
    } else if (type.choice<Type>() != Type::constant) {
      require(steps > 0, "a ", type.string(), " schedule needs 'steps', the length of the run");
      require(warmup + hook.option("schedule.decay_steps").integer() <= steps,
              "the schedule's warm-up and decay are longer than its ", steps, " steps");
    }
    return reinterpret_cast<const Schedule*>(type.on_device());
  }

  // What multiplies the rate once `updates` have been made.
  SW_INLINE double factor(int64_t updates) const {
    const auto done = static_cast<double>(updates);
    if (done < warmup) return (done + 1) / warmup;
    const auto kind = static_cast<Type>(static_cast<int>(type));
    if (kind == Type::constant) return 1;
    if (kind == Type::step) {
      return greater(final,
                     power(gamma, static_cast<int64_t>((done - warmup) / greater(step_size, 1.0))));
    }
    const double decay = decay_steps > 0 ? decay_steps : std::ceil(steps / 10);
    const double start = kind == Type::wsd ? greater(warmup, steps - decay) : warmup;
    const double progress = lesser(greater((done - start) / greater(steps - start, 1.0), 0.0), 1.0);
    return final + (1 - final) * (kind == Type::cosine ? (1 + cos_pi(progress)) / 2 : 1 - progress);
  }

 private:
  SW_INLINE static double cos_pi(double x) {
#ifdef __CUDA_ARCH__
    return cospi(x);  // Unlike cos, it needs no stack for huge arguments.
#else
    return std::cos(std::numbers::pi * x);
#endif
  }
};

}  // namespace stepwell::kit
