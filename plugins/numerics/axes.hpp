#pragma once

#include <stepwell/scalar.hpp>
#include <stepwell/tensor.hpp>

namespace stepwell::numerics {

// Some dimensions of an input, the innermost first, with where each leads in an output.
struct Axes {
  struct Axis {
    int64_t size, from, to;  // The two strides.
  };
  struct Offsets {
    int64_t from, to;
  };

  int32_t rank = 0;
  Axis at[SW_MAX_RANK] = {};

  // Orders them by the input's memory, drops those of size one, and joins those that run on.
  static Axes of(std::vector<Axis> list) {
    std::stable_sort(list.begin(), list.end(), [](const Axis& a, const Axis& b) {
      return std::abs(a.from) < std::abs(b.from);
    });
    Axes axes;
    for (const Axis& axis : list) {
      if (axis.size == 1) continue;
      Axis* last = axes.rank > 0 ? &axes.at[axes.rank - 1] : nullptr;
      if (last != nullptr && axis.from == last->from * last->size &&
          axis.to == last->to * last->size) {
        last->size *= axis.size;
      } else {
        require(axes.rank < SW_MAX_RANK, "the tensor has too many dimensions that do not run on");
        axes.at[axes.rank++] = axis;
      }
    }
    return axes;
  }

  static Axes to_row_major(const Tensor& tensor) {
    std::vector<Axis> list;
    list.reserve(tensor.rank());
    for (int i = 0; i < tensor.rank(); ++i)
      list.push_back({tensor.size(i), tensor.stride(i), tensor.count(i + 1)});
    return of(list);
  }

  std::vector<Axis> list() const { return {at, at + rank}; }
  Axis inner() const { return rank > 0 ? at[0] : Axis{1, 1, 1}; }
  Axes outer() const { return of({at + lesser(rank, 1), at + rank}); }
  int64_t count() const {
    int64_t product = 1;
    for (int i = 0; i < rank; ++i) product *= at[i].size;
    return product;
  }

  SW_INLINE Offsets locate(uint64_t index) const {
    Offsets offsets{0, 0};
    SW_KEEP_LOOP
    for (int i = 0; i < rank; ++i) {
      const uint64_t rest = i + 1 < rank ? index / at[i].size : 0;
      const auto position = static_cast<int64_t>(index - rest * at[i].size);
      offsets = {offsets.from + position * at[i].from, offsets.to + position * at[i].to};
      index = rest;
    }
    return offsets;
  }
};

}  // namespace stepwell::numerics
