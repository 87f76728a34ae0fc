// GraphSAGE's mean aggregator: each node's row, beside the mean of its neighbours' rows. Each job
// has `rows` rows of `width` columns to work on, and a call operator for one packet of one row.
#pragma once

#include <stepwell/plugin/csr.hpp>
#include <stepwell/plugin/packet.hpp>

#include "primitives.hpp"

namespace stepwell::dense {

// Rows of one width, with an optional dropout mask of the same shape.
struct Features {
  void* data;
  int64_t width;
  const uint8_t* mask;
  float kept;  // What the values that the mask keeps are multiplied by.

  // Calls use(values) for each of the rows in turn, with all of their loads in flight together.
  template <class Stored, class Packet, size_t kCount, class Use>
  SW_INLINE void read_each(const Packet& packet, const std::array<int64_t, kCount>& rows,
                           const Use& use) const {
    decltype(load<Stored>(packet, 0)) raw[kCount];
    decltype(load_mask(packet, 0)) keeps[kCount] = {};
    SW_UNROLL
    for (size_t k = 0; k < kCount; ++k) raw[k] = load<Stored>(packet, rows[k]);
    if (mask != nullptr) {
      SW_UNROLL
      for (size_t k = 0; k < kCount; ++k) keeps[k] = load_mask(packet, rows[k]);
    }
    SW_UNROLL
    for (size_t k = 0; k < kCount; ++k) {
      float values[Packet::kCapacity];
      for_each(packet, [&](int i) { values[i] = convert<float>(raw[k].template get<Stored>(i)); });
      if (mask != nullptr) drop(packet, keeps[k], values);
      use(values);
    }
  }
  template <class Stored, class Packet>
  SW_INLINE void read(const Packet& packet, int64_t row, float* to) const {
    read_each<Stored>(packet, std::array{row}, [&](const float* values) {
      for_each(packet, [&](int i) { to[i] = values[i]; });
    });
  }
  template <class Stored, class Packet>
  SW_INLINE void write(const Packet& packet, int64_t row, float* values) const {
    if (mask != nullptr) drop(packet, load_mask(packet, row), values);
    packet.template store<Stored>(at<Stored>(row),
                                  [&](int i) { return convert<Stored>(values[i]); });
  }

 private:
  template <class Stored>
  SW_INLINE Stored* at(int64_t row) const {
    return static_cast<Stored*>(data) + row * width;
  }
  template <class Stored, class Packet>
  SW_INLINE auto load(const Packet& packet, int64_t row) const {
    return packet.template load<sizeof(Stored)>(at<Stored>(row), sizeof(Stored));
  }
  template <class Packet>
  SW_INLINE auto load_mask(const Packet& packet, int64_t row) const {
    return packet.template load<1>(mask + row * width, 1);
  }
  template <class Packet, class Keeps>
  SW_INLINE void drop(const Packet& packet, const Keeps& keeps, float* values) const {
    for_each(packet, [&](int i) { values[i] *= keeps.template get<uint8_t>(i) != 0 ? kept : 0; });
  }
};

// The children of a tree from sample_neighbours.
struct TreeChildren {
  Indices counts;
  int64_t parents, fanout;

  SW_INLINE int64_t node(int64_t row) const { return row; }
  SW_INLINE Csr::Edges edges(int64_t row) const {
    return {parents + row * fanout, lesser(greater<int64_t>(counts[row], 0), fanout)};
  }
  SW_INLINE static int64_t neighbour(int64_t edge) { return edge; }
};

// All the neighbours of the nodes from `first` on.
struct GraphNeighbours {
  Csr graph;
  Indices neighbours;
  int64_t first;
  int32_t bad_node;

  SW_INLINE int64_t node(int64_t row) const { return first + row; }
  SW_INLINE Csr::Edges edges(int64_t row) const { return graph.edges_of(first + row); }
  SW_INLINE int64_t neighbour(int64_t edge) const {
    const int64_t found = neighbours[edge];
    if (is_within(found, graph.nodes)) return found;
    graph.reporter.report(message(SW_RECORD_FAULT, bad_node, found));
    return 0;
  }
};

// `joined` has two rows for each node: its own, and the mean.
template <class Stored, class Neighbours>
struct MeanForward {
  static constexpr int kRowsInFlight = 4;

  Features nodes, joined;
  Neighbours source;
  int64_t rows;

  template <class Packet>
  SW_INLINE void operator()(const Packet& packet, int64_t row) const {
    float values[Packet::kCapacity], sums[Packet::kCapacity] = {};
    const Csr::Edges edges = source.edges(row);
    const auto add = [&](const float* each) {
      for_each(packet, [&](int i) { sums[i] += each[i]; });
    };
    const auto neighbour = [&](int64_t i) { return source.neighbour(edges.first + i); };
    int64_t done = 0;
    SW_KEEP_LOOP
    for (; done + kRowsInFlight <= edges.degree; done += kRowsInFlight) {
      std::array<int64_t, kRowsInFlight> next{};
      SW_UNROLL
      for (int k = 0; k < kRowsInFlight; ++k) next[k] = neighbour(done + k);
      nodes.read_each<Stored>(packet, next, add);
    }
    SW_KEEP_LOOP
    for (; done < edges.degree; ++done)
      nodes.read_each<Stored>(packet, std::array{neighbour(done)}, add);
    const float share = 1 / static_cast<float>(greater<int64_t>(edges.degree, 1));
    for_each(packet, [&](int i) { sums[i] *= share; });
    nodes.read<Stored>(packet, source.node(row), values);
    joined.write<Stored>(packet, 2 * row, values);
    joined.write<Stored>(packet, 2 * row + 1, sums);
  }
};

// Each place in a tree has one parent, so gradients are handed down, and nothing is added up.
template <class Stored>
struct MeanBackward {
  Features nodes, joined;
  TreeChildren tree;
  int64_t rows;

  template <class Packet>
  SW_INLINE void operator()(const Packet& packet, int64_t row) const {
    float values[Packet::kCapacity], of_mean[Packet::kCapacity];
    const Csr::Edges edges = tree.edges(row);
    joined.read<Stored>(packet, 2 * row, values);
    joined.read<Stored>(packet, 2 * row + 1, of_mean);
    nodes.write<Stored>(packet, row, values);
    const float share = 1 / static_cast<float>(greater<int64_t>(edges.degree, 1));
    for (int64_t child = 0; child < tree.fanout; ++child) {
      for_each(packet, [&](int i) { values[i] = child < edges.degree ? of_mean[i] * share : 0; });
      nodes.write<Stored>(packet, edges.first + child, values);
    }
  }
};

void add_aggregates(Plugin& plugin);
template <class Job>
Task plan_rows_on_cuda(const Job& job);

}  // namespace stepwell::dense
