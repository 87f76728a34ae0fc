#include "draws.hpp"
#include "sampling.hpp"

namespace stepwell::sampling {
namespace {

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 1 && operands.outputs.size() == 1,
          "takes weights, and gives indices");
  const Tensor& weights = operands.inputs[0];
  const Tensor& output = operands.outputs[0];
  require(weights.rank() == 2 && output.rank() == 2 && weights.size(0) == output.size(0),
          "takes weights [rows, n] and gives indices [rows, k], not ", weights, " and ", output);
  require(weights.size(1) > 0, "needs at least one category");
  require(weights.is_contiguous(1), "each row of the weights must be contiguous");
  const Indices indices(output, "the output", weights.size(1));
  const int64_t per_row = output.size(1);
  const bool replaces = context.option("replacement").flag() || per_row == 1;
  require(replaces || per_row <= weights.size(1), "cannot draw ", per_row, " of ", weights.size(1),
          " categories without replacement");
  if (output.count() == 0) return in_turn({});

  std::vector<Task> tasks;
  Rows rows(weights);
  const bool from_logits = context.option("logits").flag();
  if (from_logits) {
    tasks.push_back(plan_logits(context, weights, rows));
  } else {
    require(context.option("temperature").number() == 1 && context.option("top_k").integer() == 0 &&
                context.option("top_p").number() == 1 && context.option("min_p").number() == 0,
            "temperature, top_k, top_p and min_p need logits: true");
  }
  const Draws draws{
      rows,
      per_row,
      indices,
      context.random(),
      context.reporter(),
      context.label(from_logits ? "row {0} has a logit that is NaN or +Inf, or has only -Inf"
                                : "row {0} has a weight that is negative, NaN or Inf"),
      context.label(replaces ? "row {0} has no weight above zero"
                             : concat("row {0} has fewer than ", per_row, " weights above zero"))};
  tasks.push_back(replaces ? plan_with_replacement(context, draws) : plan_distinct(context, draws));
  return in_turn(tasks);
}

}  // namespace

void add_multinomial(Plugin& plugin) {
  plugin.op(
      {"multinomial",
       "weights [rows, n] -> indices [rows, k], each drawn in proportion to its weight.",
       {Option::flag("replacement", Option::kRequired,
                     "Whether an index can repeat. If not, they are in draw order."),
        Option::flag("logits", "false", "The input is the logarithm of the weights."),
        Option::number("temperature", "1", "Divides the logits.").at_least(1e-30).at_most(1e30),
        Option::integer("top_k", "0", "Keep only this many of the largest; 0 keeps all.")
            .at_least(0),
        Option::number("top_p", "1", "Of those, the fewest whose share of the weight is this.")
            .above(0)
            .at_most(1),
        Option::number("min_p", "0", "Of those, the ones with this share of the largest weight.")
            .at_least(0)
            .at_most(1),
        kRandomName}},
      kFloatDTypes, plan);
}

}  // namespace stepwell::sampling
