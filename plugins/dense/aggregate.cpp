#include "aggregate.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::dense {
namespace {

template <class Job>
Task plan_rows(const Context& context, const Job& job) {
  constexpr int64_t kValuesPerPiece = 1 << 12;
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_rows_on_cuda(job);
  }
  const Chunk columns{0, static_cast<int32_t>(job.nodes.width), 0, 0, 1};
  return [=](Stream) {
    parallel_each(context, job.rows, ceil_div(kValuesPerPiece, job.nodes.width), [&](int64_t row) {
      for_each_cpu_packet(columns, 0, [&](const auto& packet) { job(packet, row); });
    });
  };
}

Features whole(const Tensor& nodes) {
  require(nodes.rank() == 2 && nodes.is_contiguous() && is_within(nodes.size(1) - 1, INT32_MAX),
          "the nodes' rows must be a contiguous [nodes, width], not ", nodes);
  return {nodes.data(), nodes.size(1), nullptr, 1};
}

Features halves(const Tensor& joined, const Tensor& nodes, int64_t rows) {
  const Tensor expected(nullptr, nodes.dtype(), {rows, 2 * nodes.size(1)}, nodes.memory());
  require(joined.dtype() == nodes.dtype() && joined.shape() == expected.shape() &&
              joined.is_contiguous(),
          "the joined rows must be a contiguous ", expected, ", not ", joined);
  return {joined.data(), nodes.size(1), nullptr, 1};
}

template <bool kForward>
Task plan_tree(const Context& context, const Operands& operands) {
  const auto& inputs = operands.inputs;
  require((inputs.size() == 2 || inputs.size() == 3) && operands.outputs.size() == 1,
          "takes rows, counts and optionally a mask, and gives rows");
  const Tensor& of_nodes = kForward ? inputs[0] : operands.outputs[0];
  Features nodes = whole(of_nodes);
  const int64_t parents = inputs[1].count();
  require(parents > 0 && of_nodes.size(0) > parents && of_nodes.size(0) % parents == 0, of_nodes,
          " is not a tree of ", parents, " parents and their children");
  const Features joined = halves(kForward ? operands.outputs[0] : inputs[0], of_nodes, parents);
  if (inputs.size() == 3) {
    const Tensor& mask = inputs[2];
    require((mask.dtype() == DType::u8 || mask.dtype() == DType::boolean) &&
                mask.shape() == of_nodes.shape() && mask.is_contiguous(),
            "the mask must be a contiguous u8 with the shape of ", of_nodes, ", not ", mask);
    nodes.mask = mask.data<uint8_t>();
    nodes.kept = static_cast<float>(1 / (1 - context.option("p").number()));
  }
  const TreeChildren tree{Indices(inputs[1], "the counts"), parents,
                          of_nodes.size(0) / parents - 1};
  return visit_stored<float>(of_nodes.dtype(), [&]<class Stored>(Stored) {
    using Job =
        std::conditional_t<kForward, MeanForward<Stored, TreeChildren>, MeanBackward<Stored>>;
    return plan_rows(context, Job{nodes, joined, tree, parents});
  });
}

Task plan_graph(const Context& context, const Operands& operands) {
  const auto& inputs = operands.inputs;
  require(inputs.size() == 3 && operands.outputs.size() == 1,
          "takes rows, offsets and neighbours, and gives rows");
  const Features nodes = whole(inputs[0]);
  const Csr graph(context, inputs[1], inputs[2]);
  const int64_t first = context.option("first").integer();
  const int64_t rows = operands.outputs[0].size(0);
  require(inputs[0].size(0) == graph.nodes && rows <= graph.nodes - first, "the graph has ",
          graph.nodes, " nodes, but there are rows for ", inputs[0].size(0), ", and ", rows,
          " are wanted from node ", first);
  const Features joined = halves(operands.outputs[0], inputs[0], rows);
  const GraphNeighbours source{
      graph, Indices(inputs[2], "the neighbours"), first,
      context.label(concat("node {0} is not one of the graph's ", graph.nodes))};
  return visit_stored<float>(inputs[0].dtype(), [&]<class Stored>(Stored) {
    return plan_rows(context, MeanForward<Stored, GraphNeighbours>{nodes, joined, source, rows});
  });
}

}  // namespace

void add_aggregates(Plugin& plugin) {
  const Option drop =
      Option::number("p", "0", "The share that the mask drops.").at_least(0).below(1);
  plugin.op({"tree_mean",
             "A tree's rows, a hop's counts [parents], optionally a u8 dropout mask -> [parents, 2 "
             "x width]: each parent's row beside the mean of its children's.",
             {drop}},
            kDenseDTypes, plan_tree<true>);
  plugin.op({"tree_mean_backward",
             "The gradient of tree_mean's output, its counts and mask -> that of its rows.",
             {drop}},
            kDenseDTypes, plan_tree<false>);
  plugin.op({"graph_mean",
             "Every node's row, CSR offsets and neighbours -> [m, 2 x width]: as tree_mean, over "
             "all the neighbours of m nodes.",
             {Option::integer("first", "0", "The first of those nodes.").at_least(0)}},
            kDenseDTypes, plan_graph);
}

}  // namespace stepwell::dense
