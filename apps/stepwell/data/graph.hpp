#pragma once

#include "data/encoding.hpp"

namespace app {

struct Adjacency {
  std::vector<int64_t> offsets;
  std::vector<int32_t> neighbours;
};

// `edges` is pairs of source and target. A node's neighbours are the sources of its edges.
Adjacency make_adjacency(std::span<const int64_t> edges, int64_t nodes, bool directed);

// Nodes to classify.
struct Graph {
  struct Nodes {
    std::vector<int32_t> numbers, labels;  // Labels are positions in the encoding's classes.
  };

  Adjacency adjacency;
  Array features;  // f32 [nodes, width]
  Nodes train, test;
  Encoding encoding;
};

// The folder data.graph, in the Open Graph Benchmark's raw layout.
Graph read_graph(const sw::Section& data);

}  // namespace app
