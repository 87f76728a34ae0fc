#include "layers.hpp"

namespace stepwell::dense {
namespace {

std::unique_ptr<Primitives> primitives(const Context& context) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return cuda_primitives(context);
  }
  return cpu_primitives(context);
}

Tensor expect(const Tensor& tensor, DType dtype, const Shape& shape, const char* what,
              size_t layer) {
  const Tensor expected(nullptr, dtype, shape, tensor.memory());
  require(tensor.dtype() == dtype && tensor.shape() == shape && tensor.is_contiguous(), "the ",
          what, " of layer ", layer + 1, " must be a contiguous ", expected, ", not ", tensor);
  return tensor;
}

struct Activation {
  bool relu, after_last;

  static Activation of(const Context& context) {
    return {context.option("activation").string() == "relu",
            context.option("activate_last").flag()};
  }
};

// `pairs` has two tensors for each layer, of which the first is its weight.
template <class OutputOf>
std::vector<Layer> describe(Tensor input, std::span<const Tensor> pairs, Activation activation,
                            const OutputOf& output_of) {
  require(input.rank() == 2 && input.count() > 0 && input.is_contiguous(),
          "the input must be a contiguous [rows, features] with some of each, not ", input);
  std::vector<Layer> layers;
  for (size_t i = 0; i < pairs.size() / 2; ++i) {
    const int64_t width = greater<int64_t>(pairs[2 * i].size(0), 1);
    const Shape shape = {input.size(0), width};
    layers.push_back({input,
                      expect(pairs[2 * i], input.dtype(), {width, input.size(1)}, "weight", i),
                      expect(output_of(i, shape), input.dtype(), shape, "output", i),
                      activation.relu && (2 * i + 2 < pairs.size() || activation.after_last)});
    input = layers.back().output;
  }
  return layers;
}

void add_biases(std::vector<Layer>& layers, std::span<const Tensor> pairs) {
  for (size_t i = 0; i < layers.size(); ++i) {
    const Tensor& weight = layers[i].weight;
    layers[i].bias = expect(pairs[2 * i + 1], weight.dtype(), {weight.size(0)}, "bias", i);
  }
}

void add_gradients(std::vector<Layer>& layers, std::span<const Tensor> pairs) {
  for (size_t i = 0; i < layers.size(); ++i) {
    const Tensor& weight = layers[i].weight;
    layers[i].weight_gradient =
        expect(pairs[2 * i], weight.dtype(), weight.shape(), "weight gradient", i);
    layers[i].bias_gradient =
        expect(pairs[2 * i + 1], weight.dtype(), {weight.size(0)}, "bias gradient", i);
  }
}

Task forward(const Context& context, const std::vector<Layer>& layers) {
  const auto device = primitives(context);
  std::vector<Task> tasks;
  tasks.reserve(layers.size());
  for (const Layer& layer : layers) {
    tasks.push_back(device->plan(Product{layer.input, layer.weight, layer.output, false, true,
                                         layer.bias.data(), layer.relu}));
  }
  return in_turn(tasks);
}

// Only the chain of activation gradients is serial. Weight gradients branch off to a side stream.
Task backward(const Context& context, const std::vector<Layer>& layers, Tensor gradient,
              const Tensor* input_gradient) {
  const DType dtype = gradient.dtype();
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
  for (size_t i = layers.size(); i-- > 0;) {
    const Layer& layer = layers[i];
    const BiasGradient bias{gradient.data(),
                            layer.relu ? layer.output.data() : nullptr,
                            layer.bias_gradient.data(),
                            gradient.size(0),
                            gradient.size(1),
                            dtype};
    tasks.push_back(layer.relu ? chain->plan(bias) : on_side(branch->plan(bias)));
    const Product weight{gradient, layer.input, layer.weight_gradient, true, false};
    if (i == 0 && input_gradient == nullptr) {
      tasks.push_back(chain->plan(weight));
      break;
    }
    tasks.push_back(on_side(branch->plan(weight)));
    const Tensor of_input = i > 0 ? context.allocate(dtype, layer.input.shape()) : *input_gradient;
    expect(of_input, dtype, layer.input.shape(), "input gradient", i);
    tasks.push_back(chain->plan(Product{gradient, layer.weight, of_input}));
    gradient = of_input;
  }
  const bool forks = layers.size() > 1 || !layers[0].relu || input_gradient != nullptr;
  if (forks) tasks.emplace_back([=](Stream stream) { context.order(side, stream); });
  return in_turn(tasks);
}

Task plan_forward(const Context& context, const Operands& operands) {
  const size_t count = operands.outputs.size();
  require(count > 0 && operands.inputs.size() == 1 + 2 * count,
          "takes an input, then a weight and a bias for each output");
  const auto pairs = std::span(operands.inputs).subspan(1);
  auto layers = describe(operands.inputs[0], pairs, Activation::of(context),
                         [&](size_t i, const Shape&) { return operands.outputs[i]; });
  add_biases(layers, pairs);
  return forward(context, layers);
}

Task plan_backward(const Context& context, const Operands& operands) {
  const size_t count = operands.outputs.size() / 2;
  require(count > 0 && operands.inputs.size() == 2 + 2 * count,
          "takes an input, each layer's weight and output, and the last output's gradient; and "
          "gives each layer's weight and bias gradients, then the input's if it is wanted");
  const auto pairs = std::span(operands.inputs).subspan(1, 2 * count);
  auto layers = describe(operands.inputs[0], pairs, Activation::of(context),
                         [&](size_t i, const Shape&) { return pairs[2 * i + 1]; });
  add_gradients(layers, operands.outputs);
  const Tensor& last = layers.back().output;
  return backward(
      context, layers,
      expect(operands.inputs.back(), last.dtype(), last.shape(), "output's gradient", count - 1),
      operands.outputs.size() > 2 * count ? &operands.outputs.back() : nullptr);
}

Task plan_classifier(const Context& context, const Operands& operands) {
  const auto& [inputs, outputs] = operands;
  require(inputs.size() >= 5 && inputs.size() % 2 == 1 && outputs.size() + 2 == inputs.size(),
          "takes an input, labels, a scale, and each layer's weight and bias; and gives the loss, "
          "and each layer's weight and bias gradients");
  const DType dtype = inputs[0].dtype();
  const auto pairs = std::span(inputs).subspan(3);
  auto layers = describe(inputs[0], pairs, {true, false}, [&](size_t, const Shape& shape) {
    return context.allocate(dtype, shape);
  });
  add_biases(layers, pairs);
  add_gradients(layers, std::span(outputs).subspan(1));
  const Tensor& logits = layers.back().output;
  const Tensor gradient = context.allocate(dtype, logits.shape());
  const CrossEntropy loss =
      CrossEntropy::of(context, {{logits, inputs[1], inputs[2]}, {outputs[0], gradient}});
  if constexpr (kWithCuda) {
    if (Task fused = context.on_cuda() ? plan_narrow_on_cuda(context, layers, loss) : Task{})
      return fused;
  }
  return in_turn({forward(context, layers), loss.plan(context, dtype),
                  backward(context, layers, gradient, nullptr)});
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
  plugin.op({"dense_classifier",
             "x, labels, an f32 scale, then each layer's weight and bias -> the loss, and each "
             "weight's and bias's gradient: dense_forward, softmax_cross_entropy and "
             "dense_backward in one, fused for small 16-bit layers."},
            kDenseDTypes, plan_classifier);
}

}  // namespace stepwell::dense
