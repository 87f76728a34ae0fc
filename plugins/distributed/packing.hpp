// Moves runs of named tensors into a bucket, and out of it again.
#pragma once

#include <stepwell/plugin/chunks.hpp>
#include <stepwell/plugin/packet.hpp>

#include "transport.hpp"

namespace stepwell::distributed {

struct Run {
  int32_t id;
  int32_t count;
  int64_t begin;
  void* wire;  // Unpacking writes zeros if it is null.
};

struct Packing {
  const sw_step* step;
  const sw_binding* bindings;
  DType dtype, wire_dtype;
  bool packs;
  double factor = 1;
  int32_t* saw_nonfinite = nullptr;
  Pulse* pulse = nullptr;
  const Run* runs = nullptr;

  // Null for a parameter that has no gradient, which packs as zeros.
  SW_INLINE void* tensor(const Run& run) const {
    auto* data = static_cast<char*>(bindings[run.id].data);
    return data != nullptr ? data + run.begin * width_of(dtype) : nullptr;
  }

  // Returns whether a value was not finite.
  template <class Real, class Packet>
  SW_INLINE bool move(const Packet& packet, void* tensor, void* wire) const {
    const void* from = packs ? tensor : wire;
    const DType from_dtype = packs ? dtype : wire_dtype;
    Real values[Packet::kCapacity] = {};
    if (from != nullptr)
      decode(packet, packet.template load<sizeof(Real)>(from, width_of(from_dtype)), from_dtype,
             values);
    const auto times = static_cast<Real>(factor);
    visit_stored<Real>(packs ? wire_dtype : dtype, [&]<class Stored>(Stored) {
      packet.template store<Stored>(packs ? wire : tensor,
                                    [&](int i) { return convert<Stored>(values[i] * times); });
    });
    int nonfinite = 0;
    for (int i = 0; i < Packet::kCapacity; ++i)
      nonfinite |= std::fabs(values[i]) < INFINITY ? 0 : 1;
    return nonfinite != 0;
  }

  SW_INLINE bool is_idle(const void* tensor) const {
    return step->halted != 0 || (!packs && tensor == nullptr);
  }
};

// Elements of any number, which plan_packing cuts into runs.
struct Span {
  int32_t id;
  sw_slice elements;
  char* wire;
};

Task plan_packing(const Context& context, Packing packing, const std::vector<Span>& spans);
Task plan_on_cuda(const Packing& packing, int64_t runs);

}  // namespace stepwell::distributed
