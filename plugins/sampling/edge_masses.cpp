#include "edge_masses.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {

Task plan_edge_masses(const Context& context, const Operands& operands) {
  constexpr int64_t kNodesPerPiece = 1024;
  require(operands.inputs.size() == 2 && operands.outputs.size() == 1,
          "takes weights and offsets, and gives masses");
  const Tensor& weights = operands.inputs[0];
  const Tensor& masses = operands.outputs[0];
  require(
      masses.dtype() == DType::i64 && masses.shape() == weights.shape() && masses.is_contiguous(),
      "the masses must be a contiguous i64 with the shape of ", weights, ", not ", masses);
  const EdgeMasses job{Csr(context, operands.inputs[1], weights), weights.data(), weights.dtype(),
                       masses.data<uint64_t>(),
                       context.label("the weight of edge {0} is negative, NaN or Inf")};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(job);
  }
  return [=](Stream) {
    parallel_each(context, job.graph.nodes, kNodesPerPiece,
                  [&](int64_t node) { job.do_node(node, SoloTeam{}); });
  };
}

}  // namespace stepwell::sampling
