#include "copy.hpp"

namespace stepwell::gather {
namespace {

using namespace kit;

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == operands.outputs.size(), "needs an output for each input");
  std::vector<CopyPiece> pieces;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const Tensor& from = operands.inputs[i];
    const Tensor& to = operands.outputs[i];
    require(from.dtype() == to.dtype() && from.shape() == to.shape() && from.is_dense() &&
                to.is_dense() && from.memory_order() == to.memory_order(),
            "cannot copy ", from, " to ", to,
            "; they need one dtype, shape and memory order, and no gaps");
    for (size_t at = 0; at < from.bytes(); at += CopyPiece::kBytes) {
      pieces.push_back(
          {from.data<char>() + at, to.data<char>() + at,
           static_cast<int32_t>(lesser<size_t>(CopyPiece::kBytes, from.bytes() - at))});
    }
  }
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, pieces);
  }
  return [=](Stream) {
    if (context.step()->halted != 0) return;
    context.parallel_for(std::ssize(pieces), [&](int64_t i) {
      std::copy_n(pieces[i].from, pieces[i].bytes, pieces[i].to);
    });
  };
}

}  // namespace

void add_copy(Plugin& plugin) {
  plugin.op({"copy", "Any tensors -> a copy of each, in one launch, unless the run has halted."},
            kAllDTypes, plan);
}

}  // namespace stepwell::gather
