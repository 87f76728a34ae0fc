// An optimizer's step over one packet, on either device.
#pragma once

#include <stepwell/plugin/optimizer/elements.hpp>
#include <stepwell/plugin/optimizer/schedule.hpp>
#include <stepwell/plugin/random.hpp>
#include <stepwell/plugin/tally.hpp>

namespace stepwell::kit {

// The arguments of an update's kernels. Whatever changes between steps is behind a pointer.
struct UpdateArguments {
  const sw_step* step;
  const sw_binding* bindings;
  Statistics* statistics;
  const Storage* storages;  // By Chunk::item.
  const double* lr;         // The formula's other numbers follow it.
  const Schedule* schedule;
  double* scheduled_lr;
  uint64_t noise_key;
  bool maximize, zero_grad;

  SW_INLINE double current_lr() const { return *lr * schedule->factor(step->updates); }
};

// The counts that an update starts from. They are read early, so that its end waits for no load.
struct Progress {
  int64_t step, count;
  sw_binding weight;

  SW_INLINE Progress(const UpdateArguments& arguments, const Storage& storage)
      : step(arguments.step->steps + 1),
        count(*storage.updates + 1),
        weight(arguments.bindings[storage.weight_id]) {}

  // Once all of a parameter's chunks are done.
  SW_INLINE void finish(const UpdateArguments& arguments, const Storage& storage,
                        const Statistics& weights) const {
    arguments.statistics[storage.weight_id] = weights;
    remember(weight, step, weights);
    *storage.updates = count;
  }
};

struct UpdatePlan {
  UpdateArguments arguments;
  std::vector<Chunk> chunks;
};

struct UpdateTasks {
  Task measure;  // A layerwise formula's trial pass.
  Task update;
};

// A formula with its constants for one parameter and one step.
template <class Formula, class Real>
class Updater : public Progress {
 public:
  template <class Packet>
  using ElementsIn = Elements<Real, kStatesOf<Formula>, signed_states<Formula>(), Packet>;

  // It reads nothing that the decide stage writes.
  SW_INLINE Updater(const UpdateArguments& arguments, const Storage& storage)
      : Progress(arguments, storage),
        formula_(describe(arguments, storage)),
        salt_(storage.layout.needs_noise() ? draw_salt(arguments, storage) : 0) {}

  SW_INLINE Updater decided(const UpdateArguments& arguments) const {
    Updater updater = *this;
    updater.multiplier_ =
        static_cast<Real>(arguments.step->multiplier) * (arguments.maximize ? -1 : 1);
    updater.clamp_ = static_cast<Real>(arguments.step->clamp);
    return updater;
  }

  template <class Packet>
  SW_INLINE void update(const Packet& packet, ElementsIn<Packet>& elements) const {
    for_each(packet, [&](int i) {
      Real state[kStates];
      for (int k = 0; k < kStates; ++k) state[k] = elements.state[k][i];
      Real weight = elements.weight[i];
      formula_(weight, used(elements.gradient[i]), state);
      elements.weight[i] = weight;
      for (int k = 0; k < kStates; ++k) elements.state[k][i] = state[k];
    });
    elements.store(salt_);
  }

  // The trial pass: it leaves the directions in `gradient`, and stores nothing.
  template <class Packet>
  SW_INLINE void find_directions(const Packet& packet, ElementsIn<Packet>& elements) const {
    for_each(packet, [&](int i) {
      Real state[kStates];
      for (int k = 0; k < kStates; ++k) state[k] = elements.state[k][i];
      elements.gradient[i] =
          formula_.direction(elements.weight[i], used(elements.gradient[i]), state);
    });
  }

 private:
  static constexpr int kStates = kStatesOf<Formula>;
  static_assert(kStates <= kMaxStates);

  SW_INLINE Update describe(const UpdateArguments& arguments, const Storage& storage) const {
    Update update{arguments.current_lr(), count, 0, 0, arguments.lr + 1};
    if constexpr (Layerwise<Formula>) {
      update.weight_norm = std::sqrt(storage.norms->weight);
      update.direction_norm = std::sqrt(storage.norms->direction);
    }
    return update;
  }

  SW_INLINE static uint32_t draw_salt(const UpdateArguments& arguments, const Storage& storage) {
    const Generator generator{arguments.noise_key, static_cast<uint64_t>(arguments.step->steps)};
    return generator(storage.position).words[0];
  }

  // Written so that a NaN stays one.
  SW_INLINE Real used(Real gradient) const {
    return lesser(greater(gradient * multiplier_, -clamp_), clamp_);
  }

  Formula formula_;
  uint32_t salt_;
  Real multiplier_ = 1, clamp_ = INFINITY;
};

}  // namespace stepwell::kit
