#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Dense);

constexpr std::array kDTypes = {DType::f32, DType::f16, DType::bf16};

// A random stack of layers, and both passes through it in float64. Activations and their
// gradients are rounded to the dtype, as the ops store them.
struct Stack {
  Operand input, output_gradient;
  std::vector<Operand> weights, biases, outputs, gradients;

  // With a gain, weights are scaled to keep the activations near to one.
  Stack(DType dtype, int64_t rows, const Shape& widths, double gain = 0)
      : input{dtype, {rows, widths[0]}, normal(rows * widths[0], 1, dtype)},
        output_gradient{dtype, {rows, widths.back()}, normal(rows * widths.back(), 2, dtype)} {
    const double tolerance = std::max(2e-6, epsilon(dtype));
    for (size_t i = 1; i < widths.size(); ++i) {
      weights.push_back({dtype,
                         {widths[i], widths[i - 1]},
                         normal(widths[i] * widths[i - 1], 10 + i, dtype,
                                gain > 0 ? gain / std::sqrt(widths[i - 1]) : 0.2)});
      biases.push_back({dtype, {widths[i]}, normal(widths[i], 20 + i, dtype)});
      outputs.push_back(
          {dtype, {rows, widths[i]}, forward(i - 1, i + 1 < widths.size()), tolerance});
    }
    go_back(output_gradient.values, tolerance);
  }

  void go_back(Values flowing, double tolerance) {
    gradients.clear();
    for (size_t i = weights.size(); i-- > 0;) flowing = backward(i, flowing, tolerance);
    gradients.push_back({input.dtype, input.shape, flowing, tolerance});
  }

  const Operand& input_of(size_t layer) const { return layer == 0 ? input : outputs[layer - 1]; }

  Values forward(size_t layer, bool relu) const {
    const int64_t in = weights[layer].shape[1];
    Values result;
    for (int64_t row = 0; row < input.shape[0]; ++row) {
      for (int64_t unit = 0; unit < weights[layer].shape[0]; ++unit) {
        double sum = biases[layer].values[unit];
        for (int64_t k = 0; k < in; ++k)
          sum += input_of(layer).values[row * in + k] * weights[layer].values[unit * in + k];
        result.push_back(rounded(relu ? std::max(sum, 0.0) : sum, input.dtype));
      }
    }
    return result;
  }

  Values backward(size_t layer, const Values& flowing, double tolerance) {
    const int64_t out = weights[layer].shape[0];
    const int64_t in = weights[layer].shape[1];
    Operand of_weight{input.dtype, {out, in}, Values(out * in), tolerance};
    Operand of_bias{input.dtype, {out}, Values(out), tolerance};
    Values of_input(input.shape[0] * in);
    for (int64_t at = 0; at < std::ssize(flowing); ++at) {
      if (layer + 1 < weights.size() && outputs[layer].values[at] <= 0) continue;
      of_bias.values[at % out] += flowing[at];
      for (int64_t k = 0; k < in; ++k) {
        of_weight.values[at % out * in + k] +=
            flowing[at] * input_of(layer).values[at / out * in + k];
        of_input[at / out * in + k] += flowing[at] * weights[layer].values[at % out * in + k];
      }
    }
    gradients.insert(gradients.begin(), {of_weight, of_bias});
    return rounded(of_input, input.dtype);
  }
};

struct Loss {
  static constexpr double kScale = 64;
  double mean = 0;
  Values gradient;

  Loss(const Values& logits, const Values& labels) {
    const size_t classes = logits.size() / labels.size();
    const auto rows = static_cast<double>(labels.size());
    for (size_t row = 0; row < labels.size(); ++row) {
      double sum = 0;
      for (size_t i = 0; i < classes; ++i) sum += std::exp(logits[row * classes + i]);
      for (size_t i = 0; i < classes; ++i) {
        const double probability = std::exp(logits[row * classes + i]) / sum;
        const bool is_label = static_cast<double>(i) == labels[row];
        if (is_label) mean -= std::log(probability) / rows;
        gradient.push_back(kScale * (probability - (is_label ? 1 : 0)) / rows);
      }
    }
  }
};

const std::vector<std::pair<int64_t, Shape>> kStacks = {
    {1, {1, 1}}, {37, {19, 131, 5}}, {300, {48, 32, 16, 10}}, {1500, {7, 70, 3}}};

TEST_P(Dense, ForwardAgreesWithFloat64) {
  for (const DType dtype : kDTypes) {
    for (const auto& [rows, widths] : kStacks) {
      const Stack stack(dtype, rows, widths);
      std::vector<Operand> inputs = {stack.input};
      for (size_t i = 0; i < stack.weights.size(); ++i)
        inputs.insert(inputs.end(), {stack.weights[i], stack.biases[i]});
      SCOPED_TRACE(sw::concat(dtype, ", ", rows, " rows"));
      check({"dense_forward", inputs, stack.outputs});
    }
  }
}

TEST_P(Dense, BackwardAgreesWithFloat64) {
  for (const DType dtype : kDTypes) {
    for (const auto& [rows, widths] : kStacks) {
      Stack stack(dtype, rows, widths);
      std::vector<Operand> inputs = {stack.input};
      for (size_t i = 0; i < stack.weights.size(); ++i)
        inputs.insert(inputs.end(), {stack.weights[i], stack.outputs[i]});
      inputs.push_back(stack.output_gradient);
      if (rows == 300) stack.gradients.pop_back();  // The input's gradient is optional.
      SCOPED_TRACE(sw::concat(dtype, ", ", rows, " rows"));
      check({"dense_backward", inputs, stack.gradients});
    }
  }
}

TEST_P(Dense, CrossEntropyAgreesWithFloat64) {
  for (const DType dtype : kDTypes) {
    for (const auto& [rows, classes] : {std::pair(1L, 1L),
                                        {257L, 10L},
                                        {1100L, 21L},
                                        {37L, 63L},
                                        {9L, 250L},
                                        {5L, 1003L},
                                        {3L, 4001L},
                                        {2L, 50'257L},
                                        {2L, 128'256L}}) {
      Values logits = normal(rows * classes, 1, dtype, 3);
      logits[0] = 200;  // Overflows a softmax that does not subtract the peak.
      const Values labels = integers(rows, classes, 2);
      const Loss loss(logits, labels);
      check({"softmax_cross_entropy",
             {{dtype, {rows, classes}, logits},
              {DType::i32, {rows}, labels},
              {DType::f32, {}, {Loss::kScale}}},
             {{DType::f32, {}, {loss.mean}, 1e-6}, {dtype, {rows, classes}, loss.gradient, 1e-6}}});
    }
  }
}

TEST_P(Dense, ClassifierAgreesWithFloat64) {
  auto stacks = kStacks;
  stacks.insert(
      stacks.end(),
      {{48, {784, 256, 128, 10}}, {20, {40, 7}}, {17, {9, 300, 24, 150, 35}}, {1030, {8, 8, 3}}});
  for (const DType dtype : kDTypes) {
    for (const auto& [rows, widths] : stacks) {
      Stack stack(dtype, rows, widths, 1);
      const Values labels = integers(rows, widths.back(), 2);
      const Loss loss(stack.outputs.back().values, labels);
      // One activation that rounds the other way moves its row's softmax.
      stack.go_back(rounded(loss.gradient, dtype), std::max(1e-5, 2 * epsilon(dtype)));
      std::vector<Operand> inputs = {
          stack.input, {DType::i64, {rows}, labels}, {DType::f32, {}, {Loss::kScale}}};
      for (size_t i = 0; i < stack.weights.size(); ++i)
        inputs.insert(inputs.end(), {stack.weights[i], stack.biases[i]});
      std::vector<Operand> outputs = {{DType::f32, {}, {loss.mean}, 1e-6 + epsilon(dtype) / 4}};
      outputs.insert(outputs.end(), stack.gradients.begin(), stack.gradients.end() - 1);
      SCOPED_TRACE(sw::concat(dtype, ", ", rows, " rows"));
      check({"dense_classifier", inputs, outputs});
    }
  }
}

TEST_P(Dense, BadShapesAndLabelsAreNamed) {
  Rig run = rig();
  const auto zeros = [&](const Shape& shape) { return run.allocate(DType::f32, shape); };
  EXPECT_THAT(
      error_of([&] {
        run.plan("dense_forward", {zeros({2, 3}), zeros({4, 5}), zeros({4})}, {zeros({2, 4})});
      }),
      HasSubstr(
          "dense_forward: the weight of layer 1 must be a contiguous f32 [4, 3], not f32 [4, 5]"));
  run.plan("softmax_cross_entropy", {zeros({2, 3}), run.make(DType::i64, {2}, {0, 3})},
           {zeros({}), zeros({2, 3})})
      .enqueue();
  EXPECT_THAT(fault_of([&] { run.synchronize(); }),
              HasSubstr("the label 3 in row 1 is not one of 3 classes"));
}

}  // namespace
}  // namespace test
