#include "model.hpp"

#include <fmt/format.h>

#include <random>

namespace app {

using sw::DType;
using sw::Tensor;

Model::Model(sw::Runtime& runtime, const sw::Section& options)
    : runtime_(runtime),
      dtype_(std::array{DType::f32, DType::f16, DType::bf16}.at(options["dtype"].integer())) {}

void Model::add_layers(const char* prefix, const sw::Section& options, int64_t features,
                       int64_t classes, int64_t parts) {
  std::mt19937_64 random(runtime_.seed());
  // As torch.nn.Linear: uniform within 1 / sqrt(inputs).
  const auto initial = [&](const sw::Shape& shape) {
    Array values = Array::zeros(DType::f32, shape);
    const float bound = 1 / std::sqrt(static_cast<float>(features));
    std::uniform_real_distribution<float> uniform(-bound, bound);
    for (float& value : values.values<float>()) value = uniform(random);
    return upload(std::move(values).converted(dtype_).tensor());
  };
  runtime_.add_metric("loss", runtime_.allocate(DType::f32, {}));
  auto widths = options["hidden"].integers();
  widths.push_back(classes);
  for (const int64_t width : widths) {
    const sw::Shape shape = {width, parts * features};
    const Layer& layer = layers_.emplace_back(Layer{initial(shape), initial({width}),
                                                    runtime_.allocate(dtype_, shape),
                                                    runtime_.allocate(dtype_, {width})});
    const std::string name = fmt::format("{}{}", prefix, layers_.size());
    runtime_.add_parameter(name + ".weight", layer.weight, layer.weight_gradient);
    runtime_.add_parameter(name + ".bias", layer.bias, layer.bias_gradient);
    features = width;
  }
}

Tensor Model::upload(const Tensor& host) const {
  const Tensor tensor = runtime_.allocate(host.dtype(), host.shape());
  runtime_.upload(tensor, host.data());
  return tensor;
}

void Model::forward_backward(sw::Stream stream) const {
  for (const sw::Op& op : step_) op.enqueue(stream);
}

}  // namespace app
