#pragma once

#include <stepwell/plugin/context.hpp>
#include <stepwell/plugin/indices.hpp>

namespace stepwell::kit {

// A graph's offsets: node i has the edges from offsets[i] up to offsets[i + 1].
struct Csr {
  struct Edges {
    int64_t first, degree;
  };

  Indices offsets;
  int64_t nodes, edges;
  Reporter reporter;
  int32_t bad_offsets;

  // `of_edges` is any tensor with one element for each edge.
  Csr(const Context& context, const Tensor& offsets, const Tensor& of_edges)
      : offsets(offsets, "the offsets"),
        nodes(offsets.count() - 1),
        edges(of_edges.count()),
        reporter(context.reporter()),
        bad_offsets(context.label(
            concat("the offsets of node {0} fall, or are outside the ", edges, " edges"))) {
    require(offsets.rank() == 1 && nodes >= 0 && of_edges.rank() == 1 && of_edges.is_contiguous(),
            "a graph has offsets [nodes + 1] and contiguous [edges], not ", offsets, " and ",
            of_edges);
  }

  SW_INLINE Edges edges_of(int64_t node) const {
    const int64_t first = offsets[node], end = offsets[node + 1];
    if (0 <= first && first <= end && end <= edges) return {first, end - first};
    reporter.report(message(SW_RECORD_FAULT, bad_offsets, node));
    return {};
  }
};

}  // namespace stepwell::kit
