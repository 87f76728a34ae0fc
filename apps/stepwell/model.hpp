// What the trainer's classifiers share.
#pragma once

#include "data/encoding.hpp"

namespace app {

inline constexpr std::array kModelOptions = {
    sw::Option::choice("type", "mlp", "mlp|graphsage", "Dense layers, or GraphSAGE with means."),
    sw::Option::integer("hidden", "[256, 128]", "The width of each hidden layer.")
        .list()
        .at_least(1)
        .at_most(1 << 24),
    sw::Option::number("dropout", "0", "graphsage: the share of hidden values that is dropped.")
        .at_least(0)
        .below(1),
    sw::Option::choice("dtype", "f32", "f32|f16|bf16", "Of weights, gradients and activations."),
    sw::Option::path("init", sw::Option::kOptional, "A safetensors file of weights to start from."),
};

// A model's constructor adds its data, its parameters and the loss, so it comes before prepare().
class Model {
 public:
  virtual ~Model() = default;

  virtual void plan() = 0;  // After prepare().
  void forward_backward(sw::Stream stream) const;
  virtual bool can_test() const { return true; }
  virtual double test_accuracy() = 0;
  virtual const Encoding& encoding() const = 0;
  virtual int64_t row_in_file(int64_t row) const { return row; }  // Of a training row.
  virtual std::string describe_data() const = 0;

 protected:
  struct Layer {
    sw::Tensor weight, bias, weight_gradient, bias_gradient;
  };

  Model(sw::Runtime& runtime, const sw::Section& options);

  // Named PREFIX1, PREFIX2 and so on. Each takes `parts` inputs side by side.
  void add_layers(const char* prefix, const sw::Section& options, int64_t features, int64_t classes,
                  int64_t parts = 1);
  sw::Tensor upload(const sw::Tensor& host) const;

  sw::Runtime& runtime_;
  const sw::DType dtype_;
  std::vector<Layer> layers_;
  std::vector<sw::Op> step_;
};

}  // namespace app
