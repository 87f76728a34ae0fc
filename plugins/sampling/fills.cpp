#include "fills.hpp"

#include "sampling.hpp"

namespace stepwell::sampling {
namespace {

const Tensor& only_output(const Operands& operands) {
  require(operands.inputs.empty() && operands.outputs.size() == 1 &&
              operands.outputs[0].is_contiguous(),
          "takes nothing, and fills one contiguous tensor");
  return operands.outputs[0];
}

Task plan_uniform_indices(const Context& context, const Operands& operands) {
  const Tensor& output = only_output(operands);
  const int64_t bound = context.option("bound").integer();
  return plan_fill(context,
                   UniformIndices{Indices(output, "the output", bound), output.count(), bound});
}

Task plan_shuffled_indices(const Context& context, const Operands& operands) {
  const Tensor& output = only_output(operands);
  const int64_t bound = context.option("bound").integer();
  return plan_fill(context, ShuffledIndices{Indices(output, "the output", bound), output.count(),
                                            static_cast<uint64_t>(bound),
                                            greater(bits_for(bound), ShuffledIndices::kLeastBits)});
}

template <Distribution kKind, class Stored>
Task plan_values(const Context& context, const Tensor& output, double offset, double scale,
                 double drop) {
  return plan_fill(
      context, RandomValues<Stored, kKind>{output.data<Stored>(), output.count(),
                                           static_cast<float>(offset), static_cast<float>(scale),
                                           static_cast<float>(offset + scale), drop});
}

template <Distribution kKind>
Task plan_floats(const Context& context, const Tensor& output, double offset, double scale,
                 double drop = 0) {
  return visit_stored<float>(output.dtype(), [&]<class Stored>(Stored) {
    return plan_values<kKind, Stored>(context, output, offset, scale, drop);
  });
}

Task plan_uniform(const Context& context, const Operands& operands) {
  const double low = context.option("low").number();
  const double high = context.option("high").number();
  require(low < high, "'low' must be below 'high'");
  return plan_floats<Distribution::uniform>(context, only_output(operands), low, high - low);
}

Task plan_normal(const Context& context, const Operands& operands) {
  return plan_floats<Distribution::normal>(context, only_output(operands),
                                           context.option("mean").number(),
                                           context.option("std").number());
}

Task plan_dropout(const Context& context, const Operands& operands) {
  const Tensor& output = only_output(operands);
  const double drop = context.option("p").number();
  if (is_float(output.dtype()))
    return plan_floats<Distribution::dropout>(context, output, 0, 1 / (1 - drop), drop);
  return plan_values<Distribution::dropout, uint8_t>(context, output, 0, 1, drop);
}

}  // namespace

void add_fills(Plugin& plugin) {
  constexpr std::array kDTypes = {DType::f32, DType::f16, DType::bf16, DType::u8, DType::boolean};
  const auto floats = std::span(kDTypes).first(3);
  const Option bound =
      Option::integer("bound", Option::kRequired, "One more than the largest.").at_least(1);
  const auto number = [](const char* name, const char* fallback, const char* help) {
    return Option::number(name, fallback, help).at_least(-1e37).at_most(1e37);
  };
  plugin.op({"uniform_indices",
             "-> indices, each equally likely to be any number below the bound.",
             {bound, kRandomName}},
            kIndexDTypes, plan_uniform_indices);
  plugin.op({"shuffled_indices",
             "-> the next indices of shuffled epochs, in each of which every number below the "
             "bound comes once.",
             {bound, kRandomName}},
            kIndexDTypes, plan_shuffled_indices);
  plugin.op({"uniform",
             "-> values spread evenly from low to below high.",
             {number("low", "0", "The least."), number("high", "1", "The end."), kRandomName}},
            floats, plan_uniform);
  plugin.op({"normal",
             "-> normally distributed values.",
             {number("mean", "0", "Their mean."),
              number("std", "1", "Their standard deviation.").at_least(0), kRandomName}},
            floats, plan_normal);
  plugin.op(
      {"dropout_mask",
       "-> 0 with probability p; otherwise 1 / (1 - p) in a float, and 1 in a u8 or boolean.",
       {Option::number("p", Option::kRequired, "The share that is dropped.").at_least(0).below(1),
        kRandomName}},
      kDTypes, plan_dropout);
}

}  // namespace stepwell::sampling
