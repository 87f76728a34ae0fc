#include "scorer.hpp"

#include <fmt/format.h>

namespace app {

Scorer::Scorer(sw::Runtime& runtime, const std::vector<sw::Tensor>& parameters,
               const Array& features, double scale)
    : runtime_(runtime), rows_(features.shape[0]) {
  constexpr int64_t kValuesAtOnce = 1 << 21;
  int64_t widest = features.shape[1];
  for (const sw::Tensor& parameter : parameters) widest = std::max(widest, parameter.size(0));
  const int64_t batch = std::clamp<int64_t>(kValuesAtOnce / widest, 1, rows_);
  const sw::DType dtype = parameters[0].dtype();

  wanted_ = runtime.allocate(sw::DType::i64, {batch});
  std::vector<sw::Tensor> inputs = {runtime.allocate(dtype, {batch, features.shape[1]})};
  gather_ = runtime.plan("gather_rows", {runtime.make_table(features.tensor()), wanted_}, inputs,
                         fmt::format("scale: {}", scale));
  inputs.append_range(parameters);
  std::vector<sw::Tensor> outputs;
  for (size_t i = 0; i < parameters.size(); i += 2)
    outputs.push_back(runtime.allocate(dtype, {batch, parameters[i].size(0)}));
  forward_ = runtime.plan("dense_forward", inputs, outputs);
  logits_ = outputs.back();
}

void Scorer::score(const std::function<void(int64_t, std::span<const float>)>& each) const {
  const int64_t batch = wanted_.count();
  std::vector<int64_t> numbers(batch);
  for (int64_t first = 0; first < rows_; first += batch) {
    for (int64_t i = 0; i < batch; ++i) numbers[i] = std::min(first + i, rows_ - 1);
    runtime_.upload(wanted_, numbers.data());
    gather_.enqueue();
    forward_.enqueue();
    const Array logits = download_floats(runtime_, logits_);
    for (int64_t i = 0; i < std::min(batch, rows_ - first); ++i)
      each(first + i, logits.row<float>(i));
  }
}

Array download_floats(sw::Runtime& runtime, const sw::Tensor& tensor) {
  Array values = Array::zeros(tensor.dtype(), tensor.shape());
  runtime.download(values.bytes.data(), tensor);
  return std::move(values).converted(sw::DType::f32);
}

}  // namespace app
