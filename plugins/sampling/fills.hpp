// Draws in which each piece of the output depends on nothing but its own Philox counter. A fill has
// `count` pieces, a call operator that makes one, and an `advance` for its call number.
#pragma once

#include <stepwell/plugin/cpu.hpp>
#include <stepwell/plugin/distributions.hpp>

#include "draws.hpp"

namespace stepwell::sampling {

struct UniformIndices {
  Indices output;
  int64_t count, bound;

  SW_INLINE int64_t advance() const { return 1; }
  SW_INLINE void operator()(int64_t at, const Generator& generator) const {
    output.set(at, static_cast<int64_t>(uniform_below(generator(at).first(), bound)));
  }
};

// A class, and then one of its rows.
struct BalancedIndices {
  Indices output;
  int64_t count, classes;
  const int64_t* starts;  // Of each class in `rows`, and their end.
  const int64_t* rows;

  SW_INLINE int64_t advance() const { return 1; }
  SW_INLINE void operator()(int64_t at, const Generator& generator) const {
    const RandomBits bits = generator(at);
    const int64_t* range = starts + uniform_below(bits.first(), classes);
    output.set(at, rows[range[0] + uniform_below(bits.second(), range[1] - range[0])]);
  }
};

// Its call number is a position in an endless run of epochs. Each epoch is a permutation that needs
// no memory: a Feistel network with keys from Philox, applied until the result is in range.
struct ShuffledIndices {
  static constexpr int kRounds = 12;
  static constexpr int kLeastBits = 8;  // Networks on fewer bits favour some permutations.

  Indices output;
  int64_t count;
  uint64_t bound;
  int32_t bits;

  SW_INLINE int64_t advance() const { return count; }
  SW_INLINE void operator()(int64_t at, const Generator& position) const {
    const uint64_t epoch = (position.call + at) / bound;
    uint32_t keys[kRounds];
    Generator{position.key, epoch}.fill(0, kRounds / 4, keys);
    const int low_bits = bits / 2;
    const uint64_t masks[2] = {(uint64_t{1} << low_bits) - 1,
                               (uint64_t{1} << (bits - low_bits)) - 1};
    uint64_t index = position.call + at - epoch * bound;
    do {
      uint32_t halves[2] = {static_cast<uint32_t>(index & masks[0]),
                            static_cast<uint32_t>(index >> low_bits)};
      SW_UNROLL
      for (int round = 0; round < kRounds; ++round) {
        halves[round % 2] =
            (halves[round % 2] + mix(halves[1 - round % 2] + keys[round])) & masks[round % 2];
      }
      index = uint64_t{halves[1]} << low_bits | halves[0];
    } while (index >= bound);
    output.set(at, static_cast<int64_t>(index));
  }

 private:
  SW_INLINE static uint32_t mix(uint32_t word) {
    word *= 0x9e3779b1U;
    word = (word ^ word >> 15) * 0x85ebca6bU;
    return word ^ word >> 16;
  }
};

enum class Distribution { uniform, normal, dropout };

// A piece is one value, and four neighbours share a counter, so they are made a packet at a time.
template <class Stored, Distribution kKind>
struct RandomValues {
  static constexpr bool kByPackets = true;

  Stored* output;
  int64_t count;
  float offset, scale, limit;
  double drop;

  SW_INLINE int64_t advance() const { return 1; }

  template <class Packet>
  SW_INLINE void operator()(const Packet& packet, const Generator& generator) const {
    const int counters = ceil_div(packet.size(), 4);
    uint32_t words[Packet::kCapacity];
    generator.fill(packet.begin / 4, counters, words);
    float values[Packet::kCapacity];
    SW_LANES
    for (int i = 0; i < 2 * counters; ++i) {
      const auto [x, y] = draw(words[2 * i], words[2 * i + 1]);
      values[2 * i] = x;
      values[2 * i + 1] = y;
    }
    packet.template store<Stored>(output,
                                  [&, own = *this](int i) { return own.finish(values[i]); });
  }

 private:
  SW_INLINE exact::Direction draw(uint32_t first, uint32_t second) const {
    if (kKind == Distribution::normal) return normal_pair(first, second);
    if (kKind == Distribution::uniform) return {uniform(first), uniform(second)};
    return {bernoulli(first, drop) ? 0.0F : 1.0F, bernoulli(second, drop) ? 0.0F : 1.0F};
  }

  // A uniform value that rounds up to the end of its range wraps to the start.
  SW_INLINE Stored finish(float value) const {
    const auto rounded = convert<Stored>(std::fma(value, scale, offset));
    const bool wraps = kKind == Distribution::uniform && convert<float>(rounded) >= limit;
    return wraps ? convert<Stored>(offset) : rounded;
  }
};

template <class Fill>
concept ByPackets = Fill::kByPackets;

template <class Fill>
Task plan_fill_on_cuda(const Context& context, const Fill& fill);

template <class Fill>
Task plan_fill_on_cpu(const Context& context, const Fill& fill, int64_t grain = 1 << 12) {
  return [=, random = context.random()](Stream) {
    if (context.step()->halted != 0) return;
    const Generator generator = next_call(random, fill.advance());
    parallel_ranges(context, fill.count, grain, [&](int64_t begin, int64_t end) {
      if constexpr (ByPackets<Fill>) {
        for_each_cpu_packet({begin, static_cast<int32_t>(end - begin), 0, 0, 1}, 0,
                            [&](const auto& packet) { fill(packet, generator); });
      } else {
        for (int64_t at = begin; at < end; ++at) fill(at, generator);
      }
    });
  };
}

template <class Fill>
Task plan_fill(const Context& context, const Fill& fill) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_fill_on_cuda(context, fill);
  }
  return plan_fill_on_cpu(context, fill);
}

}  // namespace stepwell::sampling
