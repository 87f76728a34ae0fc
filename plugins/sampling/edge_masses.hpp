// Edge weights as integers, added up along each node's edges. Sums of integers are exact, so both
// devices draw the same edges, and a drawn edge's mass can be taken out again without a trace.
#pragma once

#include <stepwell/plugin/csr.hpp>
#include <stepwell/plugin/plugin.hpp>
#include <stepwell/plugin/team.hpp>

namespace stepwell::sampling {

using namespace kit;

struct EdgeMasses {
  Csr graph;
  const void* weights;
  DType dtype;
  uint64_t* masses;
  int32_t bad_weight;

  template <class Team>
  SW_INLINE void do_node(int64_t node, Team team) const {
    const Csr::Edges edges = graph.edges_of(node);
    const auto weight = [&](int64_t i) {
      const double value = i < edges.degree ? read_float(weights, dtype, edges.first + i) : 0;
      if (value >= 0 && value < INFINITY) return value;
      graph.reporter.report(message(SW_RECORD_FAULT, bad_weight, edges.first + i));
      return 0.0;
    };
    double largest = 0;
    for (int64_t i = team.rank(); i < edges.degree; i += Team::kSize)
      largest = greater(largest, weight(i));
    largest = team.merge(largest, Max{});

    const double most = 0x1p62 / static_cast<double>(edges.degree);
    uint64_t before = 0;
    for (int64_t start = 0; start < edges.degree; start += Team::kSize) {
      const int64_t i = start + team.rank();
      const double value = weight(i);
      const RunningSum sum = team.running_sum(
          value > 0 ? static_cast<uint64_t>(greater(value / largest * most, 1.0)) : 0);
      if (i < edges.degree) masses[edges.first + i] = before + sum.inclusive;
      before += sum.total;
    }
  }
};

Task plan_edge_masses(const Context& context, const Operands& operands);
Task plan_on_cuda(const EdgeMasses& job);

}  // namespace stepwell::sampling
