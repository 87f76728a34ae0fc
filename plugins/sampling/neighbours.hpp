// One hop of neighbour sampling, as a fill (see fills.hpp).
//
// The sample is a tree in one list of nodes. The seeds come first. Each hop gives every node so far
// `fanout` places of its own, after the list, and fills them from the front; the rest are padding.
// So every shape is fixed, and a model finds a node's children by arithmetic alone.
#pragma once

#include "edge_masses.hpp"
#include "fills.hpp"

namespace stepwell::sampling {

inline constexpr int kMostFanout = 1024;
inline constexpr Option kFanout =
    Option::integer("fanout", Option::kRequired, "The most neighbours of a node, for each hop.")
        .list()
        .at_least(1)
        .at_most(kMostFanout);
inline constexpr Option kReplacement =
    Option::flag("replacement", "false", "Whether a node can draw one edge twice.");

// The length of the list before the first hop, and after each.
inline std::vector<int64_t> tree_sizes(int64_t seeds, const std::vector<int64_t>& fanouts) {
  constexpr int64_t kMostNodes = int64_t{1} << 40;
  require(!fanouts.empty(), "'fanout' needs at least one hop");
  std::vector<int64_t> sizes = {seeds};
  for (const int64_t fanout : fanouts) {
    require(sizes.back() <= kMostNodes / (1 + fanout), "'fanout' makes a tree of over 2^40 nodes");
    sizes.push_back(sizes.back() * (1 + fanout));
  }
  return sizes;
}

struct Hop {
  Csr graph;
  Indices neighbours;
  Indices parents;  // The seeds, or the list itself.
  Indices nodes, counts;
  int64_t parent_count;
  int32_t fanout;
  bool is_first, replaces;
  int32_t bad_node;

  SW_INLINE int64_t advance() const { return 1; }

  SW_INLINE Csr::Edges edges_of(int64_t parent) const {
    const int64_t node = parents[parent];
    return node != kPadding && checked(node) != kPadding ? graph.edges_of(node) : Csr::Edges{};
  }
  SW_INLINE void set_count(int64_t parent, int64_t children) const {
    counts.set(parent, children);
    if (is_first)
      nodes.set(parent, is_within(parents[parent], graph.nodes) ? parents[parent] : kPadding);
  }
  SW_INLINE void set_child(int64_t parent, int64_t slot, int64_t edge) const {
    nodes.set(parent_count + parent * fanout + slot,
              edge >= 0 ? checked(neighbours[edge]) : kPadding);
  }

  // A parent's 64 bits for each draw. Two draws share a counter.
  struct Bits {
    const Generator& generator;
    int64_t first_counter;
    int32_t pair = -1;
    RandomBits bits = {};

    SW_INLINE uint64_t operator()(int32_t draw) {
      if (draw / 2 != pair) bits = generator(first_counter + (pair = draw / 2));
      return draw % 2 == 0 ? bits.first() : bits.second();
    }
  };
  SW_INLINE Bits bits_of(int64_t parent, const Generator& generator) const {
    return {generator, parent * ceil_div(fanout, 2)};
  }

 private:
  SW_INLINE int64_t checked(int64_t node) const {
    if (is_within(node, graph.nodes)) return node;
    graph.reporter.report(message(SW_RECORD_FAULT, bad_node, node));
    return kPadding;
  }
};

// A piece is one child. Draw i of a Fisher-Yates shuffle swaps place i with a later one, so what
// ends up in a place is found by undoing the swaps before it: no memory, and no cost for a hub.
struct UniformNeighbours : Hop {
  int64_t count;

  SW_INLINE void operator()(int64_t at, const Generator& generator) const {
    const int64_t parent = at / fanout;
    const Csr::Edges edges = edges_of(parent);
    Bits bits = bits_of(parent, generator);
    do_child(parent, static_cast<int32_t>(at - parent * fanout), edges,
             [&](int32_t draw) { return pick(bits, draw, edges.degree); });
  }

 protected:
  // The place that a draw takes, or swaps with its own.
  SW_INLINE uint64_t pick(Bits& bits, int32_t draw, int64_t degree) const {
    const int32_t taken = replaces ? 0 : draw;
    return taken + uniform_below(bits(draw), degree - taken);
  }
  SW_INLINE bool draws(int64_t degree) const { return degree > (replaces ? 0 : fanout); }

  template <class Pick>
  SW_INLINE void do_child(int64_t parent, int32_t slot, Csr::Edges edges,
                          const Pick& pick_of) const {
    const int64_t children = draws(edges.degree) ? fanout : edges.degree;
    if (slot == 0) set_count(parent, children);
    if (slot >= children) return set_child(parent, slot, kPadding);
    uint64_t place = slot;
    if (draws(edges.degree)) {
      place = pick_of(slot);
      for (int32_t i = replaces ? -1 : slot - 1; i >= 0; --i) {
        if (place == pick_of(i)) place = i;
      }
    }
    set_child(parent, slot, edges.first + static_cast<int64_t>(place));
  }
};

// The same for the CPU, where a piece is one parent, and each of its picks is made once.
struct UniformFamilies : UniformNeighbours {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void operator()(int64_t parent, const Generator& generator) const {
    const Csr::Edges edges = edges_of(parent);
    Bits bits = bits_of(parent, generator);
    uint64_t picks[kMostFanout];
    for (int32_t slot = 0; slot < fanout; ++slot) {
      picks[slot] = draws(edges.degree) ? pick(bits, slot, edges.degree) : 0;
      do_child(parent, slot, edges, [&](int32_t draw) { return picks[draw]; });
    }
  }
};

// A piece is one parent. Each draw is a point in the mass that is left, which is moved past the
// edges that are taken and then looked up, so a hub costs the logarithm of its degree.
struct WeightedNeighbours : Hop {
  int64_t count;
  const uint64_t* masses;  // From prepare_edge_weights.
  int64_t* taken;          // Each parent's edges so far, in rising order.

  SW_INLINE void operator()(int64_t parent, const Generator& generator) const {
    const auto [first, degree] = edges_of(parent);
    const uint64_t* up_to = masses + first;
    const auto before = [&](int64_t edge) { return edge > 0 ? up_to[edge - 1] : 0; };
    int64_t* own = taken + parent * fanout;
    Bits bits = bits_of(parent, generator);
    int32_t drawn = 0;
    for (uint64_t left = before(degree); drawn < fanout && left > 0; ++drawn) {
      uint64_t point = uniform_below(bits(drawn), left);
      int32_t passed = 0;
      for (; !replaces && passed < drawn && point >= before(own[passed]); ++passed)
        point += up_to[own[passed]] - before(own[passed]);
      int64_t edge = 0;
      for (int64_t last = degree - 1; edge < last;) {
        const int64_t middle = (edge + last) / 2;
        up_to[middle] > point ? last = middle : edge = middle + 1;
      }
      set_child(parent, drawn, first + edge);
      if (replaces) continue;
      for (int32_t i = drawn; i > passed; --i) own[i] = own[i - 1];
      own[passed] = edge;
      left -= up_to[edge] - before(edge);
    }
    set_count(parent, drawn);
    for (; drawn < fanout; ++drawn) set_child(parent, drawn, kPadding);
  }
};

}  // namespace stepwell::sampling
