#include "reduction.hpp"

namespace stepwell::numerics {
namespace {

enum class Kind { sum, mean, min, max, l2 };

std::vector<bool> reduced_axes(const Value& option, int rank) {
  std::vector<bool> reduced(rank, !option.present());
  for (const int64_t axis : option.integers()) {
    require(axis >= -rank && axis < rank, "the input has ", rank, " dimensions, so it has no axis ",
            axis);
    require(!reduced[(axis + rank) % rank], "the axis ", axis, " is given twice");
    reduced[(axis + rank) % rank] = true;
  }
  return reduced;
}

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 1 && operands.outputs.size() == 1,
          "takes one tensor, and gives one");
  const Tensor& input = operands.inputs[0];
  const Tensor& output = operands.outputs[0];
  const auto is_reduced = reduced_axes(context.option("axes"), input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!is_reduced[axis]) shape.push_back(input.size(axis));
  }
  require(is_float(output.dtype()) &&
              (output.shape() == shape || (shape.empty() && output.count() == 1)),
          "the output must be floating-point, with the shape of ",
          Tensor(nullptr, input.dtype(), shape, input.memory()), ", not ", output);
  if (output.count() == 0) return in_turn({});

  std::vector<Axes::Axis> kept;
  std::vector<Axes::Axis> reduced;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t to = is_reduced[axis] ? 0 : output.stride(static_cast<int>(kept.size()));
    (is_reduced[axis] ? reduced : kept).push_back({input.size(axis), input.stride(axis), to});
  }
  const int64_t length = input.count() / output.count();
  const auto kind = context.option("kind").choice<Kind>();
  const bool is_extreme = kind == Kind::min || kind == Kind::max;
  require(length > 0 || !is_extreme, "there is no ", context.option("kind").string(),
          " of no values");
  const Reduction job{input.data(),
                      input.dtype(),
                      output.data(),
                      output.dtype(),
                      Axes::of(kept),
                      Axes::of(length > 0 ? reduced : std::vector<Axes::Axis>{{0, 1, 0}}),
                      is_extreme,
                      kind == Kind::min,
                      kind == Kind::l2,
                      kind == Kind::l2,
                      kind == Kind::mean ? static_cast<double>(length) : 1};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, job);
  }
  return plan_on_cpu(context, job);
}

}  // namespace

void add_reduce(Plugin& plugin) {
  plugin.op({"reduce",
             "Any tensor -> its shape less the axes, in any floating-point dtype.",
             {Option::choice("kind", Option::kRequired, "sum|mean|min|max|l2", "What to compute."),
              Option::integer("axes", "[]",
                              "Which to reduce; negative ones count from the end; none is all.")
                  .list()}},
            kFloatDTypes, plan);
}

}  // namespace stepwell::numerics
