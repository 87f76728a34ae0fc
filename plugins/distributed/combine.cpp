#include "exchange.hpp"

namespace stepwell::distributed {
namespace {

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 1 && operands.outputs.size() == 1,
          "takes one tensor, and gives one");
  const Tensor& input = operands.inputs[0];
  const Tensor& output = operands.outputs[0];
  require(output.dtype() == DType::f64 && output.shape() == input.shape() &&
              input.is_contiguous() && output.is_contiguous(),
          "needs two contiguous f64 tensors of one shape, not ", input, " and ", output);
  if (context.ranks() == 1) return context.plan("copy", operands);
  return plan_exchange(context, Sum{input.data<double>(), output.data<double>(), input.count()});
}

}  // namespace

void add_combine(Plugin& plugin) {
  plugin.op({"combine", "A few numbers -> their sums over the ranks, with the same bits on each."},
            std::array{DType::f64}, plan);
}

}  // namespace stepwell::distributed
