// The update's loops on the CPU: a chunk for each thread, a packet at a time.
#pragma once

#include <stepwell/plugin/cpu.hpp>
#include <stepwell/plugin/hook_context.hpp>
#include <stepwell/plugin/optimizer/update.hpp>

namespace stepwell::kit {

template <class Formula, class Real>
Norms measure_chunk(const UpdateArguments& arguments, const Chunk& chunk) {
  using Step = Updater<Formula, Real>;
  const Storage& storage = arguments.storages[chunk.item];
  const void* gradients = arguments.bindings[storage.gradient_id].data;
  if (gradients == nullptr) return {};
  const Step updater = Step(arguments, storage).decided(arguments);
  LaneTally<Real> weights;
  LaneTally<Real> directions;
  vectorized([&] {
    for_each_cpu_packet(chunk, 0, [&]<class Packet>(const Packet& packet) {
      typename Step::template ElementsIn<Packet> elements(packet, storage, storage.layout,
                                                          gradients);
      updater.find_directions(packet, elements);
      weights.add(elements.weight, packet.size());
      directions.add(elements.gradient, packet.size());
    });
  });
  return {weights.total().squares, directions.total().squares};
}

// Works on copies, which no store can alias, so that they stay in registers.
template <class Formula, class Family, class Real = Family::Real>
LaneTally<Real> update_elements(const Updater<Formula, Real> updater, const Storage storage,
                                const Chunk chunk, const void* gradients) {
  using Step = Updater<Formula, Real>;
  LaneTally<Real> tally;
  const auto update = [&]<class Packet>(const Packet& packet) {
    typename Step::template ElementsIn<Packet> elements(packet, storage,
                                                        Family::resolve(storage.layout), gradients);
    updater.update(packet, elements);
    tally.add(elements.weight, packet.size());
  };
  int done = 0;
  if constexpr (Family::kIsUsual) {
    done = for_each_whole_cpu_packet<SW_BLOCK>(chunk, update);
  }
  for_each_cpu_packet(chunk, done, update);
  return LaneTally<Real>(tally);
}

// Returns the statistics of the new weights; none if they were left alone.
template <class Formula, class Family>
Statistics update_chunk(const UpdateArguments& arguments, const Chunk& chunk) {
  const Storage& storage = arguments.storages[chunk.item];
  void* gradients = arguments.bindings[storage.gradient_id].data;
  if (gradients == nullptr) return {};

  Statistics statistics{};
  if (arguments.step->skip == 0) {
    LaneTally<typename Family::Real> tally;
    vectorized([&] {
      const Updater<Formula, typename Family::Real> updater(arguments, storage);
      tally =
          update_elements<Formula, Family>(updater.decided(arguments), storage, chunk, gradients);
    });
    statistics = tally.finish(FloatValues{storage.weight, storage.layout.weight}, chunk);
  }
  if (arguments.zero_grad) {
    const int64_t width = width_of(storage.layout.gradient);
    std::fill_n(static_cast<char*>(gradients) + chunk.begin * width, chunk.count * width, 0);
  }
  return statistics;
}

template <class Formula, class Family>
UpdateTasks plan_update_on_cpu(const Context& hook, const UpdatePlan& plan) {
  const UpdateArguments arguments = plan.arguments;
  UpdateTasks tasks;
  if constexpr (Layerwise<Formula>) {
    tasks.measure = [=, table = ChunkTable<Norms>(hook, plan.chunks)](Stream) {
      if (arguments.step->halt != 0 || arguments.step->skip != 0) return;
      table.reduce_on_cpu(
          hook,
          [&](const Chunk& chunk) {
            return measure_chunk<Formula, typename Family::Real>(arguments, chunk);
          },
          [&](int32_t item, const Norms& norms) { *arguments.storages[item].own_norms = norms; });
    };
  }
  tasks.update = [=, table = ChunkTable<Statistics>(hook, plan.chunks)](Stream) {
    if (arguments.step->halt != 0) return;
    *arguments.scheduled_lr = arguments.current_lr();
    table.reduce_on_cpu(
        hook, [&](const Chunk& chunk) { return update_chunk<Formula, Family>(arguments, chunk); },
        [&](int32_t item, const Statistics& weights) {
          const Storage& storage = arguments.storages[item];
          if (weights.count > 0) Progress(arguments, storage).finish(arguments, storage, weights);
        });
  };
  return tasks;
}

}  // namespace stepwell::kit
