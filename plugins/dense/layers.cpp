#include "primitives.hpp"

namespace stepwell::dense {
namespace {

std::unique_ptr<Primitives> primitives(const Context& context) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return cuda_primitives(context);
  }
  return cpu_primitives(context);
}

struct Layer {
  Tensor input, weight, output;
  bool relu;
};

void expect(const Tensor& tensor, DType dtype, const Shape& shape, const char* what, size_t layer) {
  const Tensor expected(nullptr, dtype, shape, tensor.memory());
  require(tensor.dtype() == dtype && tensor.shape() == shape && tensor.is_contiguous(), "the ",
          what, " of layer ", layer + 1, " must be a contiguous ", expected, ", not ", tensor);
}

// `tensors` is the input, then two for each layer, of which the first is its weight.
template <class OutputOf>
std::vector<Layer> describe(const Context& context, const std::vector<Tensor>& tensors,
                            size_t count, const OutputOf& output_of) {
  const bool relu = context.option("activation").string() == "relu";
  const bool activate_last = context.option("activate_last").flag();
  std::vector<Layer> layers;
  Tensor input = tensors[0];
  require(input.rank() == 2 && input.count() > 0 && input.is_contiguous(),
          "the input must be a contiguous [rows, features] with some of each, not ", input);
  for (size_t i = 0; i < count; ++i) {
    const Layer layer{input, tensors[1 + 2 * i], output_of(i),
                      relu && (i + 1 < count || activate_last)};
    const int64_t width = greater<int64_t>(layer.weight.size(0), 1);
    expect(layer.weight, input.dtype(), {width, input.size(1)}, "weight", i);
    expect(layer.output, input.dtype(), {input.size(0), width}, "output", i);
    layers.push_back(layer);
    input = layer.output;
  }
  return layers;
}

Task plan_forward(const Context& context, const Operands& operands) {
  const size_t count = operands.outputs.size();
  require(count > 0 && operands.inputs.size() == 1 + 2 * count,
          "takes an input, then a weight and a bias for each output");
  const auto layers =
      describe(context, operands.inputs, count, [&](size_t i) { return operands.outputs[i]; });
  const auto device = primitives(context);
  std::vector<Task> tasks;
  for (size_t i = 0; i < count; ++i) {
    const Layer& layer = layers[i];
    const Tensor& bias = operands.inputs[2 + 2 * i];
    expect(bias, layer.input.dtype(), {layer.weight.size(0)}, "bias", i);
    tasks.push_back(device->plan(
        Product{layer.input, layer.weight, layer.output, false, true, bias.data(), layer.relu}));
  }
  return in_turn(tasks);
}

// Only the chain of activation gradients is serial. Weight gradients branch off to a side stream.
Task plan_backward(const Context& context, const Operands& operands) {
  const size_t count = operands.outputs.size() / 2;
  require(count > 0 && operands.inputs.size() == 2 + 2 * count,
          "takes an input, each layer's weight and output, and the last output's gradient; and "
          "gives each layer's weight and bias gradients, then the input's if it is wanted");
  const auto layers = describe(context, operands.inputs, count,
                               [&](size_t i) { return operands.inputs[2 + 2 * i]; });
  const DType dtype = layers[0].input.dtype();
  const auto chain = primitives(context);
  const auto branch = primitives(context);
  const Stream side = context.side_stream();
  const auto on_side = [&](const Task& task) -> Task {
    return [=](Stream stream) {
      context.order(stream, side);
      task(side);
    };
  };

  std::vector<Task> tasks;
  Tensor gradient = operands.inputs.back();
  expect(gradient, dtype, layers.back().output.shape(), "output's gradient", count - 1);
  for (size_t i = count; i-- > 0;) {
    const Layer& layer = layers[i];
    const Tensor& of_weight = operands.outputs[2 * i];
    const Tensor& of_bias = operands.outputs[2 * i + 1];
    expect(of_weight, dtype, layer.weight.shape(), "weight gradient", i);
    expect(of_bias, dtype, {layer.weight.size(0)}, "bias gradient", i);

    const BiasGradient bias{gradient.data(),  layer.relu ? layer.output.data() : nullptr,
                            of_bias.data(),   gradient.size(0),
                            gradient.size(1), dtype};
    tasks.push_back(layer.relu ? chain->plan(bias) : on_side(branch->plan(bias)));
    const Product weight{gradient, layer.input, of_weight, true, false};
    if (i == 0 && operands.outputs.size() == 2 * count) {
      tasks.push_back(chain->plan(weight));
      break;
    }
    tasks.push_back(on_side(branch->plan(weight)));
    const Tensor of_input =
        i > 0 ? context.allocate(dtype, layer.input.shape()) : operands.outputs.back();
    expect(of_input, dtype, layer.input.shape(), "input gradient", i);
    tasks.push_back(chain->plan(Product{gradient, layer.weight, of_input}));
    gradient = of_input;
  }
  const bool forks = count > 1 || !layers[0].relu || operands.outputs.size() > 2;
  if (forks) tasks.emplace_back([=](Stream stream) { context.order(side, stream); });
  return in_turn(tasks);
}

}  // namespace

void add_layers(Plugin& plugin) {
  const std::vector<Option> options = {
      Option::choice("activation", "relu", "relu|none", "What follows each layer but the last."),
      Option::flag("activate_last", "false",
                   "The last too. The backward op then masks its gradient in place.")};
  plugin.op(
      {"dense_forward",
       "x [rows, in], then each layer's weight [out, in] and bias [out] -> each one's output.",
       options},
      kDenseDTypes, plan_forward);
  plugin.op({"dense_backward",
             "x, each layer's weight and output, the last output's gradient -> each layer's weight "
             "and bias gradients, and optionally x's.",
             options},
            kDenseDTypes, plan_backward);
}

}  // namespace stepwell::dense
