#include "mlp.hpp"

#include <fmt/format.h>

#include <random>

namespace app {
namespace {

using sw::DType;
using sw::Tensor;

constexpr int64_t kTestBatch = 2048;

Tensor upload(sw::Runtime& runtime, DType dtype, const sw::Shape& shape, const void* values) {
  const Tensor tensor = runtime.allocate(dtype, shape);
  runtime.upload(tensor, values);
  return tensor;
}

Tensor upload(sw::Runtime& runtime, const Array& array) {
  return upload(runtime, array.dtype, array.shape, array.bytes.data());
}

// As torch.nn.Linear: uniform within 1 / sqrt(inputs).
Tensor initial(sw::Runtime& runtime, DType dtype, const sw::Shape& shape, int64_t inputs,
               std::mt19937_64& random) {
  const Tensor tensor = runtime.allocate(dtype, shape);
  const float bound = 1 / std::sqrt(static_cast<float>(inputs));
  std::uniform_real_distribution<float> uniform(-bound, bound);
  std::vector<float> values(tensor.count());
  for (float& value : values) value = uniform(random);
  std::vector<char> bytes(tensor.bytes());
  sw::convert_array(values.data(), DType::f32, bytes.data(), dtype, tensor.count());
  runtime.upload(tensor, bytes.data());
  return tensor;
}

}  // namespace

Mlp::Mlp(sw::Runtime& runtime, const sw::Section& model, const Dataset& data, int64_t batch_size)
    : runtime_(runtime),
      dtype_(std::array{DType::f32, DType::f16, DType::bf16}.at(model["dtype"].integer())) {
  runtime.add_table("data.features", upload(runtime, data.train.features));
  runtime.add_table("data.labels",
                    upload(runtime, DType::i32, {data.train.rows()}, data.train.labels.data()));
  if (data.weights) runtime.add_table("row_weights", upload(runtime, *data.weights));
  runtime.add_tensor("batch.features", runtime.allocate(dtype_, {batch_size, data.train.width()}));
  runtime.add_metric("loss", runtime.allocate(DType::f32, {}));

  std::mt19937_64 random(runtime.seed());
  auto widths = model["hidden"].integers();
  widths.push_back(std::ssize(data.classes));
  int64_t inputs = data.train.width();
  for (const int64_t width : widths) {
    const Layer layer{initial(runtime, dtype_, {width, inputs}, inputs, random),
                      initial(runtime, dtype_, {width}, inputs, random),
                      runtime.allocate(dtype_, {width, inputs}), runtime.allocate(dtype_, {width})};
    layers_.push_back(layer);
    runtime.add_parameter(fmt::format("fc{}.weight", layers_.size()), layer.weight,
                          layer.weight_gradient);
    runtime.add_parameter(fmt::format("fc{}.bias", layers_.size()), layer.bias,
                          layer.bias_gradient);
    inputs = width;
  }
}

std::vector<Tensor> Mlp::allocate_outputs(int64_t rows) const {
  std::vector<Tensor> outputs;
  outputs.reserve(layers_.size());
  for (const Layer& layer : layers_)
    outputs.push_back(runtime_.allocate(dtype_, {rows, layer.bias.count()}));
  return outputs;
}

sw::Op Mlp::plan_forward(const Tensor& input, const std::vector<Tensor>& outputs) const {
  std::vector<Tensor> inputs = {input};
  for (const Layer& layer : layers_) inputs.insert(inputs.end(), {layer.weight, layer.bias});
  return runtime_.plan("dense_forward", inputs, outputs);
}

void Mlp::plan() {
  sw::require(runtime_.has_tensor("batch.labels"),
              "nothing fills the batch; list {type: sampler} and {type: gather} under 'hooks'");
  const Tensor features = runtime_.tensor("batch.features");
  const auto outputs = allocate_outputs(features.size(0));
  const Tensor of_logits = runtime_.allocate(dtype_, outputs.back().shape());
  std::vector<Tensor> saved = {features};
  std::vector<Tensor> gradients;
  for (size_t i = 0; i < layers_.size(); ++i) {
    saved.insert(saved.end(), {layers_[i].weight, outputs[i]});
    gradients.insert(gradients.end(), {layers_[i].weight_gradient, layers_[i].bias_gradient});
  }
  saved.push_back(of_logits);
  step_ = {plan_forward(features, outputs),
           runtime_.plan(
               "softmax_cross_entropy",
               {outputs.back(), runtime_.tensor("batch.labels"), runtime_.tensor("loss_scale")},
               {runtime_.tensor("loss"), of_logits}),
           runtime_.plan("dense_backward", saved, gradients)};
}

void Mlp::forward_backward(sw::Stream stream) const {
  for (const sw::Op& op : step_) op.enqueue(stream);
}

double Mlp::accuracy(const Split& split, double scale) const {
  const int64_t batch = std::min(kTestBatch, split.rows());
  const Tensor rows = runtime_.allocate(DType::i64, {batch});
  const Tensor features = runtime_.allocate(dtype_, {batch, split.width()});
  const auto outputs = allocate_outputs(batch);
  const sw::Op gather = runtime_.plan("gather_rows", {upload(runtime_, split.features), rows},
                                      {features}, fmt::format("scale: {}", scale));
  const sw::Op forward = plan_forward(features, outputs);

  const int64_t classes = outputs.back().size(1);
  std::vector<int64_t> numbers(batch);
  int64_t correct = 0;
  for (int64_t first = 0; first < split.rows(); first += batch) {
    for (int64_t i = 0; i < batch; ++i) numbers[i] = std::min(first + i, split.rows() - 1);
    runtime_.upload(rows, numbers.data());
    gather.enqueue();
    forward.enqueue();
    Array logits{dtype_, outputs.back().shape(), std::vector<char>(outputs.back().bytes())};
    runtime_.download(logits.bytes.data(), outputs.back());
    logits = std::move(logits).converted(DType::f32);
    for (int64_t i = 0; i < std::min(batch, split.rows() - first); ++i) {
      const auto row = logits.values<float>().subspan(i * classes, classes);
      correct += std::ranges::max_element(row) - row.begin() == split.labels[first + i] ? 1 : 0;
    }
  }
  return static_cast<double>(correct) / static_cast<double>(split.rows());
}

}  // namespace app
