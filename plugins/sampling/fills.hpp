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

// A piece is four neighbouring values.
template <class Stored>
struct RandomValues {
  Stored* output;
  int64_t count, size;
  Distribution kind;
  float offset, scale, limit;
  double drop;

  SW_INLINE int64_t advance() const { return 1; }
  SW_INLINE void operator()(int64_t at, const Generator& generator) const {
    const RandomBits bits = generator(at);
    struct alignas(4 * sizeof(Stored)) Quad {
      Stored values[4];
    } quad;
    SW_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const exact::Direction pair = draw(kind, bits.words[i], bits.words[i + 1]);
      quad.values[i] = finish(kind, pair.x);
      quad.values[i + 1] = finish(kind, pair.y);
    }
    Stored* to = output + 4 * at;
    if (4 * at + 4 <= size && reinterpret_cast<uintptr_t>(to) % sizeof(Quad) == 0) {
      *reinterpret_cast<Quad*>(to) = quad;
      return;
    }
    SW_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (4 * at + i < size) to[i] = quad.values[i];
    }
  }

  // The CPU's way to the same values: a batch of pieces, in loops that vectorise.
  void make_range(int64_t begin, int64_t end, const Generator& generator) const {
    constexpr int kPieces = 64;
    const auto make = [&, own = *this](auto as) {
      for (; begin < end; begin += kPieces) {
        const auto pieces = static_cast<int>(lesser<int64_t>(kPieces, end - begin));
        uint32_t words[4 * kPieces];
        generator.fill(begin, pieces, words);
        float values[4 * kPieces];
        SW_LANES
        for (int i = 0; i < 2 * pieces; ++i) {
          const auto [x, y] = own.draw(as, words[2 * i], words[2 * i + 1]);
          values[2 * i] = x;
          values[2 * i + 1] = y;
        }
        const auto length = static_cast<int>(lesser<int64_t>(4 * pieces, size - 4 * begin));
        CpuPacket<4 * kPieces, false>{4 * begin, length}.template store<Stored>(
            own.output, [&](int i) { return own.finish(as, values[i]); });
      }
    };
    if (kind == Distribution::normal) return make(As<Distribution::normal>{});
    kind == Distribution::uniform ? make(As<Distribution::uniform>{})
                                  : make(As<Distribution::dropout>{});
  }

 private:
  template <Distribution kKind>
  using As = std::integral_constant<Distribution, kKind>;

  SW_INLINE exact::Direction draw(Distribution as, uint32_t first, uint32_t second) const {
    if (as == Distribution::normal) return normal_pair(first, second);
    if (as == Distribution::uniform) return {uniform(first), uniform(second)};
    return {bernoulli(first, drop) ? 0.0F : 1.0F, bernoulli(second, drop) ? 0.0F : 1.0F};
  }
  // A uniform value that rounds up to the end of its range wraps to the start.
  SW_INLINE Stored finish(Distribution as, float value) const {
    const auto rounded = convert<Stored>(std::fma(value, scale, offset));
    return as == Distribution::uniform && convert<float>(rounded) >= limit ? convert<Stored>(offset)
                                                                           : rounded;
  }
};

template <class Fill>
Task plan_fill_on_cuda(const Context& context, const Fill& fill);

template <class Fill>
Task plan_fill(const Context& context, const Fill& fill) {
  constexpr int64_t kPerPiece = 1 << 12;
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_fill_on_cuda(context, fill);
  }
  return [=, random = context.random()](Stream) {
    if (context.step()->halted != 0) return;
    const Generator generator = next_call(random, fill.advance());
    parallel_ranges(context, fill.count, kPerPiece, [&](int64_t begin, int64_t end) {
      if constexpr (requires { &Fill::make_range; }) {
        fill.make_range(begin, end, generator);
      } else {
        for (int64_t at = begin; at < end; ++at) fill(at, generator);
      }
    });
  };
}

}  // namespace stepwell::sampling
