// One packet's trip from storage to plain numbers and back, on either device. Where the layout is
// a constant, inlining leaves only its own branches.
#pragma once

#include <stepwell/plugin/optimizer/codecs.hpp>
#include <stepwell/plugin/optimizer/storage.hpp>
#include <stepwell/plugin/packet.hpp>

namespace stepwell::kit {

template <class Formula>
constexpr uint32_t signed_states() {
  uint32_t mask = 0;
  for (int k = 0; k < kStatesOf<Formula>; ++k) mask |= Formula::state[k].nonnegative ? 0 : 1U << k;
  return mask;
}

template <class Real, int kStates, uint32_t kSignedStates, class Packet>
class Elements {
 public:
  Real weight[Packet::kCapacity];
  Real gradient[Packet::kCapacity];
  Real state[kStates][Packet::kCapacity];

  SW_INLINE Elements(const Packet& packet, const Storage& storage, Layout layout,
                     const void* gradients)
      : packet_(packet), storage_(storage), layout_(layout) {
    const auto masters =
        load(layout.has_master() ? storage.master : nullptr, layout.master_dtype());
    Loaded moments[kStates];
    BFloat16 units[kStates][Packet::kBlocks] = {};
    SW_UNROLL
    for (int k = 0; k < kStates; ++k) {
      moments[k] = load(storage.state[k], layout.moment_dtype());
      if (layout.moments != Moments::compact || storage.state[k] == nullptr) continue;
      for (int block = 0; block < Packet::kBlocks; ++block) {
        units[k][block] = packet.load_for_block(storage.units[k], block);
      }
    }

    // The caller's arrays come last: if they are not aligned, their loads are waited for at once.
    const auto weights = load(storage.weight, layout.weight);
    const auto raw_gradients = load(gradients, layout.gradient);
    decode(packet, weights, layout.weight, weight);
    decode(packet, raw_gradients, layout.gradient, gradient);
    if constexpr (kSingle) join_masters(masters);
    SW_UNROLL
    for (int k = 0; k < kStates; ++k) decode_state(k, moments[k], units[k]);
  }

  // Writes weights and state back, and leaves in `weight` the values that the model will see.
  SW_INLINE void store(uint32_t salt) {
    salt_ = salt;
    visit_stored<Real>(layout_.weight, [&]<class Stored>(Stored) { store_weights<Stored>(); });
    SW_UNROLL
    for (int k = 0; k < kStates; ++k) {
      if (storage_.state[k] != nullptr) store_state(k);
    }
  }

 private:
  static constexpr bool kSingle = std::is_same_v<Real, float>;
  using Loaded = decltype(std::declval<Packet>().template load<sizeof(Real)>(nullptr, 0));

  SW_INLINE static bool is_signed(int k) { return (kSignedStates >> k & 1) != 0; }

  SW_INLINE Loaded load(const void* array, DType dtype) const {
    return packet_.template load<sizeof(Real)>(array, width_of(dtype));
  }
  template <class Stored, class ValueAt>
  SW_INLINE void put(void* array, const ValueAt& value_at) const {
    packet_.template store<Stored>(array, value_at);
  }

  SW_INLINE void join_masters(const Loaded& masters) {
    if (!layout_.has_master()) return;
    const auto join = [&]<class Stored>(Stored, auto joined) {
      for_each(packet_,
               [&](int i) { weight[i] = joined(weight[i], masters.template get<Stored>(i)); });
    };
    const bool brain = layout_.weight == DType::bf16;
    if (layout_.master == Master::compact && brain) {
      join(uint8_t{}, [](float w, uint8_t rest) { return ByteRemainder<BFloat16>::join(w, rest); });
    } else if (layout_.master == Master::compact) {
      join(uint8_t{}, [](float w, uint8_t rest) { return ByteRemainder<Float16>::join(w, rest); });
    } else if (brain) {
      join(int16_t{}, [](float w, int16_t rest) { return SplitMaster::join(w, rest); });
    } else {
      // A copy that no longer rounds to the weight is stale: the caller wrote the weight.
      join(float{},
           [](float w, float copy) { return Float16::nearest(copy).value() == w ? copy : w; });
    }
  }

  SW_INLINE void decode_state(int k, const Loaded& moments, const BFloat16* units) {
    if (storage_.state[k] == nullptr) {
      for_each(packet_, [&](int i) { state[k][i] = 0; });
    } else if (layout_.moments != Moments::compact) {
      decode(packet_, moments, layout_.moment_dtype(), state[k]);
    } else if constexpr (kSingle) {
      spread([&](int block) { return units[block].value(); }, state[k]);
      for_each(packet_, [&](int i) {
        state[k][i] =
            ByteMoment::value(moments.template get<uint8_t>(i), state[k][i], is_signed(k));
      });
    }
  }

  // Gives each element the value of its block.
  template <class OfBlock>
  SW_INLINE void spread(const OfBlock& of_block, float* values) const {
    constexpr int kRun = Packet::kCapacity / Packet::kBlocks;
    for (int block = 0; block < Packet::kBlocks; ++block) {
      const float value = of_block(block);
      SW_LANES
      for (int i = 0; i < kRun; ++i) values[block * kRun + i] = value;
    }
  }

  SW_INLINE Noise noise(int i) const {
    return Noise::of(salt_, static_cast<uint32_t>(packet_.begin) + i);
  }

  template <class Stored>
  SW_INLINE void store_weights() {
    if constexpr (kIsHalf<Stored>) {
      Stored rounded[Packet::kCapacity];
      round_weights(rounded);
      put<Stored>(storage_.weight, [&](int i) { return rounded[i]; });
      for_each(packet_, [&](int i) { weight[i] = rounded[i].value(); });
    } else {
      put<Stored>(storage_.weight, [&](int i) { return weight[i]; });
    }
  }

  // Also stores whatever keeps the bits that rounding drops.
  template <class Half>
  SW_INLINE void round_weights(Half* rounded) const {
    const auto round_by = [&](auto rounding) {
      for_each(packet_, [&](int i) { rounded[i] = rounding(i); });
    };
    if (layout_.master == Master::stochastic) {
      round_by([&](int i) { return round_stochastically<Half>(weight[i], noise(i), 0); });
    } else if (layout_.master == Master::compact) {
      round_by([&](int i) { return Half::nearest(weight[i]); });
      put<uint8_t>(storage_.master, [&](int i) {
        return ByteRemainder<Half>::of(weight[i], rounded[i].value(), noise(i).offset(0));
      });
    } else if constexpr (std::is_same_v<Half, BFloat16>) {
      round_by([&](int i) { return SplitMaster::weight(weight[i]); });
      put<int16_t>(storage_.master, [&](int i) { return SplitMaster::remainder(weight[i]); });
    } else {
      round_by([&](int i) { return Half::nearest(weight[i]); });
      put<float>(storage_.master, [&](int i) { return weight[i]; });
    }
  }

  SW_INLINE void store_state(int k) {
    if (layout_.moments == Moments::full) {
      put<Real>(storage_.state[k], [&](int i) { return state[k][i]; });
    } else if constexpr (kSingle) {
      if (layout_.moments == Moments::compact) return store_compact_state(k);
      put<BFloat16>(storage_.state[k], [&](int i) {
        return round_stochastically<BFloat16>(state[k][i], noise(i), k + 1);
      });
    }
  }

  SW_INLINE void store_compact_state(int k) {
    float per_unit[Packet::kCapacity];
    const auto magnitude = [&](int i) { return bit_cast<uint32_t>(std::fabs(state[k][i])); };
    spread(
        [&](int block) {
          const auto largest = bit_cast<float>(packet_.block_max(block, magnitude));
          const BFloat16 unit = ByteMoment::unit(largest, is_signed(k));
          packet_.store_for_block(storage_.units[k], block, unit);
          return 1 / unit.value();
        },
        per_unit);
    put<uint8_t>(storage_.state[k], [&](int i) {
      return ByteMoment::of(state[k][i], per_unit[i], noise(i).offset(k + 1), is_signed(k));
    });
  }

  const Packet& packet_;
  const Storage& storage_;
  Layout layout_;
  uint32_t salt_ = 0;
};

}  // namespace stepwell::kit
