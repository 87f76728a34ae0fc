// A prepared sampler: the caller's weights, under a tree of f64 sums with sixteen children a node.
// A node is always added up afresh from its children, in one order. So updates never drift, and
// both devices get the same bits.
#pragma once

#include <cfloat>

#include "draws.hpp"

namespace stepwell::sampling {

inline constexpr int kFanOutBits = 4;
inline constexpr int kFanOut = 1 << kFanOutBits;

struct SumTree {
  static constexpr int kMostLevels = 16;

  void* weights;
  DType dtype;
  double* sums;    // From the root down: the total is the first.
  int32_t levels;  // Of sums. Level 0 is the weights, and level `levels` the root.
  int64_t sizes[kMostLevels + 1];
  int64_t starts[kMostLevels + 1];  // In `sums`.
  Reporter reporter;
  int32_t bad_weight, bad_index, no_weight;

  SW_INLINE static bool is_valid(double weight) { return weight >= 0 && weight <= DBL_MAX; }

  // The values of a node's children, with zeros for those that it does not have.
  SW_INLINE void load_children(int level, int64_t node, double* children) const {
    const int64_t first = node * kFanOut, count = sizes[level - 1] - first;
    visit_float(level == 1 ? dtype : DType::f64, [&]<class Stored>(Stored) {
      const auto* from =
          static_cast<const Stored*>(level == 1 ? weights : sums + starts[level - 1]) + first;
      SW_UNROLL
      for (int i = 0; i < kFanOut; ++i) children[i] = i < count ? convert<double>(from[i]) : 0;
    });
  }

  // A bad weight is reported, and makes every sum above it a NaN.
  SW_INLINE void refresh(int level, int64_t node) const {
    double children[kFanOut], sum = 0;
    load_children(level, node, children);
    int bad = -1;
    SW_UNROLL
    for (int i = kFanOut; i-- > 0;) bad = is_valid(children[i]) ? bad : i;
    SW_UNROLL
    for (const double child : children) sum += child;
    sums[starts[level] + node] = bad < 0 ? sum : NAN;
    if (bad >= 0 && level == 1)
      reporter.report(message(SW_RECORD_FAULT, bad_weight, node * kFanOut + bad));
  }
};

struct PreparedDraw {
  SumTree tree;
  Indices output;
  void* probabilities;  // May be null.
  DType probability_dtype;
  int64_t count;

  SW_INLINE int64_t advance() const { return 1; }

  SW_INLINE void operator()(int64_t at, const Generator& generator) const {
    const double total = tree.sums[0];
    double target = static_cast<double>(generator(at).first() >> 11) * 0x1p-53 * total, weight = 0;
    int64_t node = 0;
    const bool drawable = total > 0 && total <= DBL_MAX;
    SW_KEEP_LOOP
    for (int level = tree.levels; drawable && level > 0; --level) {
      double children[kFanOut], sum = 0, before = 0;
      tree.load_children(level, node, children);
      // The last child above zero that starts at or before the target: rounding cannot reach a
      // zero.
      int chosen = 0;
      SW_UNROLL
      for (int i = 0; i < kFanOut; sum += children[i++]) {
        const bool taken = children[i] > 0 && sum <= target;
        chosen = taken ? i : chosen;
        before = taken ? sum : before;
        weight = taken ? children[i] : weight;
      }
      target -= before;
      node = node * kFanOut + chosen;
    }
    output.set(at, node);
    if (probabilities != nullptr)
      write_float(probabilities, probability_dtype, at, drawable ? weight / total : 0);
    if (!drawable && at == 0) tree.reporter.report(message(SW_RECORD_FAULT, tree.no_weight));
  }
};

// An update in phases, each of which ends everywhere before the next begins.
struct PreparedUpdate {
  SumTree tree;
  Indices indices;
  const void* values;
  int64_t count;
  uint32_t*
      claims;  // For each weight, the last position that sets it, plus one; zero between calls.

  SW_INLINE int phases() const { return 2 + tree.levels; }

  SW_INLINE void run(int phase, int64_t at) const {
    const int64_t index = indices[at];
    const bool inside = index >= 0 && index < tree.sizes[0];
    if (phase >= 2) {
      if (inside) tree.refresh(phase - 1, index >> kFanOutBits * (phase - 1));
      return;
    }
    const double value = read_float(values, tree.dtype, at);
    if (!inside || !SumTree::is_valid(value)) {
      if (phase == 0)
        tree.reporter.report(
            message(SW_RECORD_FAULT, inside ? tree.bad_weight : tree.bad_index, index, at));
      return;
    }
    const DeviceAtomic<uint32_t> claim(claims[index]);
    const auto own = static_cast<uint32_t>(at + 1);
    uint32_t seen = claim.load(atomics::memory_order_relaxed);
    if (phase == 0) {
      while (seen < own && !claim.compare_exchange_weak(seen, own, atomics::memory_order_relaxed)) {
      }
    } else if (seen == own) {
      write_float(tree.weights, tree.dtype, index, value);
      claim.store(0, atomics::memory_order_relaxed);
    }
  }
};

Task plan_on_cuda(const SumTree& tree);
Task plan_on_cuda(const PreparedUpdate& update);

}  // namespace stepwell::sampling
