#pragma once

#include "data/dataset.hpp"

namespace app {

inline constexpr std::array kModelOptions = {
    sw::Option::choice("type", "mlp", "mlp", "Dense layers with ReLU between them."),
    sw::Option::integer("hidden", "[256, 128]", "The width of each hidden layer.")
        .list()
        .at_least(1)
        .at_most(1 << 24),
    sw::Option::choice("dtype", "f32", "f32|f16|bf16", "Of weights, gradients and activations."),
    sw::Option::path("init", sw::Option::kOptional, "A safetensors file of weights to start from."),
};

// A classifier over the dense ops. It trains on the tensors batch.features and batch.labels.
class Mlp {
 public:
  // Before prepare(): adds the data, the batch, the parameters and the loss.
  Mlp(sw::Runtime& runtime, const sw::Section& model, const Dataset& data, int64_t batch_size);
  void plan();  // After it.

  void forward_backward(sw::Stream stream) const;
  double accuracy(const Split& split, double scale) const;

 private:
  struct Layer {
    sw::Tensor weight, bias, weight_gradient, bias_gradient;
  };

  std::vector<sw::Tensor> allocate_outputs(int64_t rows) const;
  sw::Op plan_forward(const sw::Tensor& input, const std::vector<sw::Tensor>& outputs) const;

  sw::Runtime& runtime_;
  sw::DType dtype_;
  std::vector<Layer> layers_;
  std::vector<sw::Op> step_;
};

}  // namespace app
