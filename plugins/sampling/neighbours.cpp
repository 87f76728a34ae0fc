#include "neighbours.hpp"

#include "sampling.hpp"

namespace stepwell::sampling {
namespace {

constexpr int64_t kParentsPerPiece = 256;

Indices list_of(const Tensor& tensor, int64_t length, const std::string& what, int64_t bound = 0) {
  require(tensor.shape() == Shape{length}, what, " must be [", length, "], not ", tensor);
  return {tensor, what.c_str(), bound};
}

Task plan(const Context& context, const Operands& operands) {
  const auto& [inputs, outputs] = operands;
  const auto fanouts = context.option("fanout").integers();
  require((inputs.size() == 3 || inputs.size() == 4) && outputs.size() == 1 + fanouts.size(),
          "takes offsets, neighbours, seeds and optionally masses, and gives nodes and each hop's "
          "counts");
  const Csr graph(context, inputs[0], inputs[1]);
  const auto sizes = tree_sizes(inputs[2].count(), fanouts);
  const Indices seeds = list_of(inputs[2], sizes[0], "the seeds");
  const Indices nodes = list_of(outputs[0], sizes.back(), "the nodes", graph.nodes);
  const bool is_weighted = inputs.size() == 4;
  if (is_weighted) list_of(inputs[3], graph.edges, "the masses", INT64_MAX);
  int64_t* taken = is_weighted ? context.allocate<int64_t>(sizes.back()) : nullptr;

  std::vector<Task> tasks;
  for (size_t i = 0; i < fanouts.size(); ++i) {
    const Hop hop{graph,
                  Indices(inputs[1], "the neighbours"),
                  i == 0 ? seeds : nodes,
                  nodes,
                  list_of(outputs[1 + i], sizes[i], concat("the counts of hop ", i + 1)),
                  sizes[i],
                  static_cast<int32_t>(fanouts[i]),
                  i == 0,
                  context.option("replacement").flag(),
                  context.label(concat("node {0} is not one of the graph's ", graph.nodes))};
    if (is_weighted) {
      tasks.push_back(
          plan_fill(context, WeightedNeighbours{hop, sizes[i], inputs[3].data<uint64_t>(), taken}));
    } else if (context.on_cuda()) {
      tasks.push_back(plan_fill(context, UniformNeighbours{hop, sizes[i] * fanouts[i]}));
    } else {
      tasks.push_back(
          plan_fill_on_cpu(context, UniformFamilies{{hop, sizes[i]}}, kParentsPerPiece));
    }
  }
  return in_turn(tasks);
}

}  // namespace

void add_neighbour_ops(Plugin& plugin) {
  plugin.op({"sample_neighbours",
             "CSR offsets and neighbours, seeds, optionally masses -> a tree of nodes padded with "
             "-1, and for each hop how many children each node got.",
             {kFanout, kReplacement, kRandomName}},
            kIndexDTypes, plan);
  plugin.op({"prepare_edge_weights",
             "weights [edges], CSR offsets -> i64 masses [edges], for sample_neighbours."},
            kFloatDTypes, plan_edge_masses);
}

}  // namespace stepwell::sampling
