// A team is the threads that share one small job. Code that is written over a team serves both
// devices: on the CPU the team is one thread, and cuda.cuh has a warp's and a block's.
#pragma once

#include <cstdint>
#include <stepwell/attributes.hpp>

namespace stepwell::kit {

struct Plus {
  template <class T>
  SW_INLINE T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  SW_INLINE T operator()(T a, T b) const {
    return b > a ? b : a;
  }
};

struct Min {
  template <class T>
  SW_INLINE T operator()(T a, T b) const {
    return b < a ? b : a;
  }
};

struct RunningSum {
  uint64_t inclusive, total;
};

struct SoloTeam {
  static constexpr int kSize = 1;
  SW_INLINE static int rank() { return 0; }
  // Every member gets the merge of all members' values.
  template <class T, class Merge = Plus>
  SW_INLINE static T merge(T value, Merge /*merge*/ = {}) {
    return value;
  }
  // Every member gets the value of the one with rank 0.
  template <class T>
  SW_INLINE static T broadcast(T value) {
    return value;
  }
  SW_INLINE static RunningSum running_sum(uint64_t value) { return {value, value}; }
};

}  // namespace stepwell::kit
