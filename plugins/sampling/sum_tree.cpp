#include "sum_tree.hpp"

#include "fills.hpp"
#include "sampling.hpp"

namespace stepwell::sampling {
namespace {

constexpr int64_t kNodesPerPiece = 1024;

SumTree describe(const Context& context, const Tensor& weights, const Tensor& sums) {
  require(weights.rank() == 1 && weights.count() > 0 && weights.is_contiguous() &&
              is_float(weights.dtype()),
          "the weights must be a contiguous floating-point [n], not ", weights);
  const int64_t needed = weights.count() / (kFanOut - 1) + SumTree::kMostLevels;
  require(sums.dtype() == DType::f64 && sums.is_contiguous() && sums.count() >= needed,
          "the sums must be a contiguous f64 [n / 15 + 16], here [", needed, "], not ", sums);
  SumTree tree{
      weights.data(),
      weights.dtype(),
      sums.data<double>(),
      0,
      {weights.count()},
      {},
      context.reporter(),
      context.label("the weight for index {0} is negative, NaN or Inf"),
      context.label(
          concat("index {0} at position {1} is outside the ", weights.count(), " weights")),
      context.label("the weights have no finite total above zero; run prepare_weights first")};
  do {
    ++tree.levels;
    tree.sizes[tree.levels] = ceil_div(tree.sizes[tree.levels - 1], kFanOut);
  } while (tree.sizes[tree.levels] > 1);
  for (int level = tree.levels - 1; level > 0; --level)
    tree.starts[level] = tree.starts[level + 1] + tree.sizes[level + 1];
  return tree;
}

Task plan_build(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 1 && operands.outputs.size() == 1,
          "takes weights, and gives sums");
  const SumTree tree = describe(context, operands.inputs[0], operands.outputs[0]);
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(tree);
  }
  return [=](Stream) {
    for (int level = 1; level <= tree.levels; ++level) {
      parallel_each(context, tree.sizes[level], kNodesPerPiece,
                    [&](int64_t node) { tree.refresh(level, node); });
    }
  };
}

Task plan_draw(const Context& context, const Operands& operands) {
  const auto& [inputs, outputs] = operands;
  require(inputs.size() == 2 && (outputs.size() == 1 || outputs.size() == 2),
          "takes weights and sums, and gives indices and optionally probabilities");
  const Tensor& last = outputs.back();
  require(outputs.size() == 1 || (is_float(last.dtype()) && last.shape() == outputs[0].shape() &&
                                  last.is_contiguous()),
          "the probabilities must be floating-point, contiguous, and shaped as the indices, not ",
          last);
  return plan_fill(context, PreparedDraw{describe(context, inputs[0], inputs[1]),
                                         Indices(outputs[0], "the indices", inputs[0].count()),
                                         outputs.size() == 2 ? last.data() : nullptr, last.dtype(),
                                         outputs[0].count()});
}

Task plan_update(const Context& context, const Operands& operands) {
  const auto& [inputs, outputs] = operands;
  require(inputs.size() == 2 && outputs.size() == 2,
          "takes values and their indices, and changes weights and sums");
  const Tensor& values = inputs[0];
  require(values.dtype() == outputs[0].dtype() && values.is_contiguous() &&
              values.shape() == inputs[1].shape() && values.count() < UINT32_MAX,
          "needs a contiguous ", outputs[0].dtype(),
          " value for each index, and fewer than 2^32, not ", values, " for ", inputs[1]);
  const PreparedUpdate update{describe(context, outputs[0], outputs[1]),
                              Indices(inputs[1], "the indices"), values.data(), values.count(),
                              context.allocate<uint32_t>(outputs[0].count())};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(update);
  }
  // On one thread, as several entries may refresh one node.
  return [=](Stream) {
    for (int phase = 0; phase < update.phases() && update.tree.reporter.step->halted == 0;
         ++phase) {
      for (int64_t at = 0; at < update.count; ++at) update.run(phase, at);
    }
  };
}

}  // namespace

void add_prepared(Plugin& plugin) {
  plugin.op({"prepare_weights",
             "weights [n] -> sums, f64 [n / 15 + 16], of which the first is the total."},
            kFloatDTypes, plan_build);
  plugin.op(
      {"draw_prepared",
       "weights, sums -> indices, drawn with replacement; and optionally the probability of each.",
       {kRandomName}},
      kFloatDTypes, plan_draw);
  plugin.op({"update_weights",
             "values [m], indices [m] -> weights and sums, changed in place. Of a repeated index, "
             "the last value wins."},
            kFloatDTypes, plan_update);
}

}  // namespace stepwell::sampling
