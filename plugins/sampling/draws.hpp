// What every way of drawing from rows of weights shares.
#pragma once

#include <bit>
#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/packet.hpp>
#include <stepwell/plugin/plugin.hpp>
#include <stepwell/plugin/random.hpp>

#include "sieve.hpp"

namespace stepwell::sampling {

using namespace kit;

// A row is cut into slabs, each the work of one block or of one call on a CPU thread.
inline constexpr int kSlab = 8192;

// To hold any number below `count`.
inline int bits_for(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

// [rows, categories] in memory, with each row contiguous.
struct Rows {
  const void* data;
  DType dtype;
  int64_t count, categories, stride, slabs;
  Sieve sieve;

  explicit Rows(const Tensor& tensor)
      : data(tensor.data()),
        dtype(tensor.dtype()),
        count(tensor.size(0)),
        categories(tensor.size(1)),
        stride(tensor.stride(0)),
        slabs(ceil_div(categories, kSlab)) {}

  template <class Stored>
  SW_INLINE const Stored* row(int64_t index) const {
    return static_cast<const Stored*>(data) + index * stride;
  }
  SW_INLINE int slab_length(int64_t slab) const {
    return static_cast<int>(lesser<int64_t>(kSlab, categories - slab * kSlab));
  }
};

struct Draws {
  Rows weights;
  int64_t per_row;
  Indices output;
  sw_random random;
  Reporter reporter;
  int32_t bad_weight, too_few;

  SW_INLINE bool is_halted() const { return reporter.step->halted != 0; }
  // Such a row gives index 0 for every draw.
  SW_INLINE void refuse(int64_t row, bool valid) const {
    reporter.report(message(SW_RECORD_FAULT, valid ? too_few : bad_weight, row));
  }
};

template <class Real>
struct Format {
  static constexpr int kMantissa = sizeof(Real) == 4 ? 23 : 52;
  static constexpr int kBias = sizeof(Real) == 4 ? 127 : 1023;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

  // Valid weights are in order, and below a NaN, an Inf or a negative. Adding zero makes -0 into 0.
  SW_INLINE static Bits bits(Real weight) { return bit_cast<Bits>(weight + Real{0}); }

  // A weight as a normal float, with an exponent that is raised by kLift to leave room for
  // subnormals.
  static constexpr int kLift = 64;
  struct Lifted {
    Bits bits;
    uint32_t exponent;
  };
  SW_INLINE static Lifted lifted(Bits weight) {
    const bool subnormal = weight >> kMantissa == 0;
    const Bits bits =
        subnormal ? bit_cast<Bits>(bit_cast<Real>(weight) * power_of_two(kLift)) : weight;
    return {bits, static_cast<uint32_t>(bits >> kMantissa) + (subnormal ? 0 : kLift)};
  }
  SW_INLINE static bool is_valid(uint32_t exponent) { return exponent <= 2 * kBias + kLift; }

  SW_INLINE static Real power_of_two(int power) {
    return bit_cast<Real>(static_cast<Bits>(power + kBias) << kMantissa);
  }
};

Task plan_with_replacement(const Context& context, const Draws& draws);
Task plan_distinct(const Context& context, const Draws& draws);
// Changes `rows`, which are logits, to read as the weights that the options leave, once the task
// has run. The GPU works those out whenever it reads them, and the CPU keeps a copy.
Task plan_logits(const Context& context, const Tensor& logits, Rows& rows);

}  // namespace stepwell::sampling
