// The update's kernels. Both are bound by memory: a block takes one short chunk, so the hardware's
// scheduler evens out the load, and each thread has a load in flight from every array at once.
#pragma once

#include <stepwell/plugin/hook_context.hpp>
#include <stepwell/plugin/optimizer/update.hpp>
#include <stepwell/plugin/tally.cuh>

namespace stepwell::kit {

// A thread's packet is 16 bytes of its widest array. Four blocks on a multiprocessor then keep
// enough bytes in flight to fill the bus; the rarer families give some up for more registers.
template <class Family>
struct UpdateShape {
  static constexpr int kPacket = Family::kIsCompact ? 8 : 4;
  static constexpr int kBlocks = sizeof(typename Family::Real) == 8        ? 2
                                 : Family::kIsUsual && !Family::kIsCompact ? 4
                                                                           : 3;

  // Prefetching pays where unpacking keeps threads from their next loads. In a launch of many waves
  // that has the bus full already, it only costs.
  __device__ static bool prefetches() {
    constexpr int kFewWaves = 4096;
    return Family::kIsCompact || (Family::kIsPacked && gridDim.x <= kFewWaves);
  }
};

template <class Real, class Packet>
__device__ void zero_gradients(const Packet& packet, void* gradients, DType dtype) {
  visit_stored<Real>(dtype, [&]<class Stored>(Stored) {
    packet.template store<Stored>(gradients, [](int) { return Stored{}; });
  });
}

// What a block knows about its chunk. It is in shared memory, to leave the registers to the loop.
struct UpdateWork {
  Chunk chunk;
  Storage storage;
  void* gradients;

  __device__ static const UpdateWork& load(const UpdateArguments& arguments, const Chunk* chunks) {
    __shared__ UpdateWork work;
    if (threadIdx.x == 0) {
      const Chunk chunk = work.chunk = chunks[blockIdx.x];
      const Storage storage = work.storage = arguments.storages[chunk.item];
      work.gradients = arguments.bindings[storage.gradient_id].data;
    }
    return work;  // For the other threads, it is ready after make_updater.
  }

  // One thread works out the constants: they are in fp64, which most GPUs are slow at.
  template <class Step>
  __device__ const Step& make_updater(const UpdateArguments& arguments) const {
    __shared__ alignas(Step) char bytes[sizeof(Step)];
    if (threadIdx.x == 0) new (bytes) Step(arguments, storage);
    __syncthreads();
    return *reinterpret_cast<const Step*>(bytes);
  }
};

template <class Formula, class Family>
__global__ void __launch_bounds__(kChunkThreads, UpdateShape<Family>::kBlocks)
    measure_kernel(UpdateArguments arguments, ChunkTable<Norms> table) {
  using Real = typename Family::Real;
  using Step = Updater<Formula, Real>;
  constexpr int kPacket = UpdateShape<Family>::kPacket;
  const UpdateWork& work = UpdateWork::load(arguments, table.chunks);
  await_previous_kernel();
  const Step updater = work.make_updater<Step>(arguments).decided(arguments);
  if (arguments.step->halt | arguments.step->skip || work.gradients == nullptr) return;
  Real weights = 0, directions = 0;
  for_each_packet<kPacket>(work.chunk, 0, [&]<class Packet>(const Packet& packet) {
    typename Step::template ElementsIn<Packet> elements(
        packet, work.storage, Family::resolve(work.storage.layout), work.gradients);
    updater.find_directions(packet, elements);
    for_each(packet, [&](int i) {
      if (!packet.holds(i)) return;
      weights += elements.weight[i] * elements.weight[i];
      directions += elements.gradient[i] * elements.gradient[i];
    });
  });
  Norms norms = BlockTeam<kChunkThreads>::merge(Norms{weights, directions});
  if (hand_in(table, work.chunk, norms) && threadIdx.x == 0) *work.storage.own_norms = norms;
}

template <class Formula, class Family>
__global__ void __launch_bounds__(kChunkThreads, UpdateShape<Family>::kBlocks)
    update_kernel(UpdateArguments arguments, ChunkTable<Statistics> table) {
  using Real = typename Family::Real;
  using Step = Updater<Formula, Real>;
  constexpr int kPacket = UpdateShape<Family>::kPacket;
  const UpdateWork& work = UpdateWork::load(arguments, table.chunks);
  const Storage& storage = work.storage;

  // The constants are worked out while the guard still decides, unless they need the trial pass.
  if constexpr (Layerwise<Formula>) await_previous_kernel();
  const Step& undecided = work.make_updater<Step>(arguments);
  const bool reports_lr = blockIdx.x == 0 && threadIdx.x == kWarp;
  const double lr = reports_lr ? arguments.current_lr() : 0;
  if constexpr (!Layerwise<Formula>) await_previous_kernel();

  const Layout layout = Family::resolve(storage.layout);
  const int32_t halt = arguments.step->halt, skip = arguments.step->skip;
  const Step updater = undecided.decided(arguments);
  if (halt) return;
  if (reports_lr) *arguments.scheduled_lr = lr;
  if (work.gradients == nullptr) return;
  if (skip) {
    if (!arguments.zero_grad) return;
    return for_each_packet<kPacket>(work.chunk, 0, [&](const auto& packet) {
      zero_gradients<Real>(packet, work.gradients, layout.gradient);
    });
  }

  auto tally = Tally<Real>::empty();
  const auto update = [&]<class Packet>(const Packet& packet) {
    typename Step::template ElementsIn<Packet> elements(packet, storage, layout, work.gradients);
    updater.update(packet, elements);
    if (arguments.zero_grad) zero_gradients<Real>(packet, work.gradients, layout.gradient);
    for_each(packet, [&](int i) {
      if (packet.holds(i)) tally.add(elements.weight[i]);
    });
  };
  int done = 0;
  if constexpr (Family::kIsUsual) {  // Whole packets get a copy with no bounds to check.
    if (are_vector_aligned(storage.weight, work.gradients))
      done = for_each_whole_packet<kPacket>(work.chunk, UpdateShape<Family>::prefetches(), update);
  }
  for_each_packet<kPacket, /*kPrefetches=*/true>(work.chunk, done, update);

  const FloatValues weights{storage.weight, layout.weight};
  hand_in_brief(table, work.chunk, make_brief(table, work.chunk, tally, weights),
                [&](const Statistics& total) { undecided.finish(arguments, storage, total); });
}

template <class Formula, class Family>
UpdateTasks plan_update_on_cuda(const Context& hook, const UpdatePlan& plan) {
  const auto launch = [&](auto kernel, auto table) {
    return launcher(kernel, table.count, kChunkThreads, plan.arguments, table);
  };
  UpdateTasks tasks;
  if constexpr (Layerwise<Formula>) {
    tasks.measure = launch(measure_kernel<Formula, Family>, ChunkTable<Norms>(hook, plan.chunks));
  }
  tasks.update = launch(update_kernel<Formula, Family>, ChunkTable<Statistics>(hook, plan.chunks));
  return tasks;
}

}  // namespace stepwell::kit
