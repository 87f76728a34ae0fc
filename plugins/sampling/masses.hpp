// Draws with replacement, over weights turned into integer masses. Integer sums are exact in any
// order, so a draw does not depend on the device, the launch shape or the number of threads.
//
// Masses are relative to their slab's largest weight, so one read of the weights is enough. A draw
// spends 64 random bits on the slab, and 64 more on the place within it.
#pragma once

#include "draws.hpp"

namespace stepwell::sampling {

inline constexpr int kGroup = 8;  // A draw ends by reading this many weights again.
// A slab's largest weight has a mass below 2^(kMassBits + 1), so the slab's is below 2^62.
inline constexpr int kMassBits = 48;

// The scale is in two halves, as it may not fit in one.
template <class Real>
class MassScale {
 public:
  SW_INLINE explicit MassScale(uint32_t exponent) {
    const int power =
        kMassBits + Format<Real>::kBias + Format<Real>::kLift - static_cast<int>(exponent);
    first_ = Format<Real>::power_of_two(power / 2);
    second_ = Format<Real>::power_of_two(power - power / 2);
  }
  SW_INLINE uint64_t operator()(Real weight) const {
    return static_cast<int64_t>(weight * first_ * second_);
  }

 private:
  Real first_, second_;
};

struct alignas(16) Slab {
  uint64_t mass;
  uint32_t exponent;
};

// The first running sum in [low, high] that is above `target`. The one at `high` is.
SW_INLINE uint32_t first_above(const uint64_t* sums, uint32_t low, uint32_t high, uint64_t target) {
#ifndef __CUDA_ARCH__
  // After a guide, two steps nearly always end it, and they have no branch to mispredict.
  low += sums[low] <= target ? 1 : 0;
  low += sums[low] <= target ? 1 : 0;
  if (sums[low] > target) return low;
#endif
  for (uint32_t count = high - low + 1; count > 1; count -= count / 2) {
    low += count / 2 * uint32_t{sums[low + count / 2 - 1] <= target};  // GCC would branch on `?`.
  }
  return low;
}

// Where the draws whose random bits begin a certain way can land. With as many of these as there
// are sums, a search takes a step or two whatever the weights.
template <class Position>
struct alignas(2 * sizeof(Position)) Guide {
  Position low, high;

  // Number `index` of 2^bits. The search is shorter if it is told where the one before ends.
  SW_INLINE static Guide make(const uint64_t* sums, uint32_t count, uint32_t index, int bits,
                              uint32_t least = 0) {
    const uint64_t span = ~uint64_t{0} >> bits;
    const auto landing = [&](uint64_t random, uint32_t from) {
      return static_cast<Position>(
          first_above(sums, from, count - 1, uniform_below(random, sums[count - 1])));
    };
    const Position low = landing(index * (span + 1), least);
    return {low, landing(index * (span + 1) + span, low)};
  }
  SW_INLINE static uint64_t index_for(uint64_t random, int bits) {
    return random >> 1 >> (63 - bits);
  }
};

struct Masses {
  Draws draws;
  int32_t group_bits;  // A slab has room for 2^group_bits groups, and as many guides.
  int32_t slab_bits;   // A row has 2^slab_bits guides. Its slabs' masses drop as many bits.
  Slab* slabs;
  uint64_t* slab_sums;   // Running within a row. The last is zero if the row was refused.
  uint64_t* group_sums;  // Running within a slab.
  Guide<uint32_t>* slab_guides;
  Guide<uint16_t>* group_guides;  // Null if there are too few draws to pay for them.

  SW_INLINE uint64_t in_row_units(const Slab& slab, uint32_t row_exponent) const {
    return slab.mass >> lesser<uint32_t>(row_exponent - slab.exponent + slab_bits, 63);
  }

  // The place in a group at which its running mass passes `target`.
  template <class Real>
  SW_INLINE static int place_in(const Real* group, uint32_t exponent, uint64_t target) {
    const MassScale<Real> scale(exponent);
    int place = 0;
    uint64_t sum = 0;
    SW_UNROLL
    for (int i = 0; i < kGroup - 1; ++i) {
      sum += scale(group[i]);
      place += sum <= target ? 1 : 0;
    }
    return place;
  }

  // A group or slab of a row, and how far into its mass a draw falls.
  struct Landing {
    int64_t first;
    uint32_t exponent;
    uint64_t target;
  };

  SW_INLINE uint64_t row_total(int64_t row) const {
    return slab_sums[(row + 1) * draws.weights.slabs - 1];
  }

  // Halfway there: the slab, and those of its groups that are left to search.
  struct Approach {
    Landing slab;
    const uint64_t* sums;
    Guide<uint16_t> near;

    SW_INLINE Landing land() const {
      const uint32_t group = first_above(sums, near.low, near.high, slab.target);
      return {slab.first + group * kGroup, slab.exponent,
              slab.target - (group > 0 ? sums[group - 1] : 0)};
    }
  };

  SW_INLINE Approach approach(int64_t row, uint64_t total, const RandomBits& bits) const {
    const auto around =
        slab_guides[(row << slab_bits) + Guide<uint32_t>::index_for(bits.first(), slab_bits)];
    const int64_t first_slab = row * draws.weights.slabs;
    const int64_t in_row = first_above(slab_sums + first_slab, around.low, around.high,
                                       uniform_below(bits.first(), total));
    const int64_t first_group = (first_slab + in_row) << group_bits;

    const Slab slab = slabs[first_slab + in_row];
    Guide<uint16_t> near{0, static_cast<uint16_t>((1 << group_bits) - 1)};
    if (group_guides != nullptr)
      near = group_guides[first_group + Guide<uint16_t>::index_for(bits.second(), group_bits)];
    return {{in_row * kSlab, slab.exponent, uniform_below(bits.second(), slab.mass)},
            group_sums + first_group,
            near};
  }
};

// Allocates the tables that the searches above need.
void allocate_search_tables(const Context& context, Masses& masses);
Task plan_on_cuda(const Context& context, Masses masses);

}  // namespace stepwell::sampling
