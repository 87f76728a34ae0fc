#include "mlp.hpp"

#include <fmt/format.h>

namespace app {
namespace {

using sw::DType;
using sw::Tensor;

constexpr int64_t kTestBatch = 2048;

}  // namespace

Mlp::Mlp(sw::Runtime& runtime, const sw::Section& options, Dataset data, int64_t batch_size)
    : Model(runtime, options), data_(std::move(data)) {
  sw::require(options["dropout"].number() == 0, "model.dropout is only for graphsage");
  Split& train = data_.train;
  sw::Placement placement;
  if (const auto& counts = data_.row_counts ? data_.row_counts : data_.weights)
    placement.counts = counts->tensor();
  runtime.add_table("data.features", runtime.make_table(train.features.tensor(), placement));
  train.features.bytes = std::vector<char>();  // The table has its own copy.
  runtime.add_table("data.labels", upload(tensor_of(train.labels)));
  if (data_.weights) runtime.add_table("row_weights", upload(data_.weights->tensor()));
  runtime.add_tensor("batch.features", runtime.allocate(dtype_, {batch_size, train.width()}));
  add_layers("fc", options, train.width(), std::ssize(data_.classes));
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
  step_.push_back(plan_forward(features, outputs));
  std::vector<Tensor> saved = {features};
  std::vector<Tensor> gradients;
  for (size_t i = 0; i < layers_.size(); ++i) {
    saved.insert(saved.end(), {layers_[i].weight, outputs[i]});
    gradients.insert(gradients.end(), {layers_[i].weight_gradient, layers_[i].bias_gradient});
  }
  saved.push_back(plan_loss(outputs.back()));
  step_.push_back(runtime_.plan("dense_backward", saved, gradients));
}

std::optional<double> Mlp::test_accuracy() const {
  if (!data_.test) return std::nullopt;
  const Split& split = *data_.test;
  const int64_t batch = std::min(kTestBatch, split.rows());
  const Tensor rows = runtime_.allocate(DType::i64, {batch});
  const Tensor features = runtime_.allocate(dtype_, {batch, split.width()});
  const auto outputs = allocate_outputs(batch);
  const sw::Op gather =
      runtime_.plan("gather_rows", {runtime_.make_table(split.features.tensor()), rows}, {features},
                    fmt::format("scale: {}", data_.scale));
  const sw::Op forward = plan_forward(features, outputs);

  std::vector<int64_t> numbers(batch);
  int64_t correct = 0;
  for (int64_t first = 0; first < split.rows(); first += batch) {
    for (int64_t i = 0; i < batch; ++i) numbers[i] = std::min(first + i, split.rows() - 1);
    runtime_.upload(rows, numbers.data());
    gather.enqueue();
    forward.enqueue();
    const auto best = predictions(outputs.back());
    for (int64_t i = 0; i < std::min(batch, split.rows() - first); ++i)
      correct += best[i] == split.labels[first + i] ? 1 : 0;
  }
  return static_cast<double>(correct) / static_cast<double>(split.rows());
}

std::string Mlp::describe_data() const {
  return fmt::format("{} training rows of {} features in {} classes", data_.train.rows(),
                     data_.train.width(), data_.classes.size());
}

}  // namespace app
