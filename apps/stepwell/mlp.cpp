#include "mlp.hpp"

#include <fmt/format.h>

namespace app {

using sw::Tensor;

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
  add_layers("fc", options, train.width(), std::ssize(data_.encoding.classes));
}

std::vector<Tensor> Mlp::parameters() const {
  std::vector<Tensor> all;
  for (const Layer& layer : layers_) all.insert(all.end(), {layer.weight, layer.bias});
  return all;
}

void Mlp::plan() {
  sw::require(runtime_.has_tensor("batch.labels"),
              "nothing fills the batch; list {type: sampler} and {type: gather} under 'hooks'");
  std::vector<Tensor> inputs = parameters();
  inputs.insert(inputs.begin(), {runtime_.tensor("batch.features"), runtime_.tensor("batch.labels"),
                                 runtime_.tensor("loss_scale")});
  std::vector<Tensor> outputs = {runtime_.tensor("loss")};
  for (const Layer& layer : layers_)
    outputs.insert(outputs.end(), {layer.weight_gradient, layer.bias_gradient});
  step_.push_back(runtime_.plan("dense_classifier", inputs, outputs));
}

double Mlp::test_accuracy() {
  const Split& split = data_.test.value();
  if (!tester_) tester_.emplace(runtime_, parameters(), split.features, data_.encoding.scale);
  double correct = 0;
  tester_->score([&](int64_t row, std::span<const float> logits) {
    correct += best_class(logits) == split.labels[row] ? 1 : 0;
  });
  return correct / static_cast<double>(split.rows());
}

int64_t Mlp::row_in_file(int64_t row) const {
  return data_.rows_in_file.empty() ? row : data_.rows_in_file.at(row);
}

std::string Mlp::describe_data() const {
  return fmt::format("{} training rows of {} features in {} classes", data_.train.rows(),
                     data_.train.width(), data_.encoding.classes.size());
}

}  // namespace app
