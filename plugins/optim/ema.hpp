#pragma once

#include <stepwell/plugin/chunks.hpp>
#include <stepwell/plugin/packet.hpp>

#include "optim.hpp"

namespace stepwell::optim {

struct Average {
  const void* weights;
  DType dtype;
  void* values;  // f64 for f64 weights, else f32.
  int64_t* updates;
};

struct EmaArguments {
  const sw_step* step;
  const double* decay;
  const Average* averages;  // By Chunk::item.

  SW_INLINE bool is_due() const { return (step->halt | step->skip) == 0; }
};

// The first update copies the weights.
template <class Real, class Packet>
SW_INLINE void blend(const Packet& packet, const Average& average, double decay, bool first) {
  const auto raw = packet.template load<sizeof(Real)>(average.weights, width_of(average.dtype));
  const auto old = packet.template load<sizeof(Real)>(average.values, sizeof(Real));
  const auto take = static_cast<Real>(first ? 1 : 1 - decay);
  Real weights[Packet::kCapacity];
  decode(packet, raw, average.dtype, weights);
  packet.template store<Real>(average.values, [&](int i) {
    const auto value = old.template get<Real>(i);
    return value + take * (weights[i] - value);
  });
}

template <class Packet>
SW_INLINE void blend(const Packet& packet, const Average& average, double decay) {
  if (average.dtype == DType::f64)
    return blend<double>(packet, average, decay, *average.updates == 0);
  blend<float>(packet, average, decay, *average.updates == 0);
}

Task plan_ema_on_cuda(const EmaArguments& arguments, const ChunkTable<int64_t>& table);

}  // namespace stepwell::optim
