#pragma once

#include <stepwell/stepwell.hpp>

#include "pipeline/tensor_table.hpp"

namespace stepwell::detail {

struct Parameter : sw_parameter {
  std::vector<sw_slice> own_slices;
  std::string optimizer;

  void set_slices(std::vector<sw_slice> new_slices);
  void claim(const std::string& hook, double largest);
};

// The weights that are trained, each with its gradient. Frozen ones are only named tensors.
class Parameters {
 public:
  Parameters(TensorTable& tensors, std::vector<std::string> frozen)
      : tensors_(tensors), frozen_(std::move(frozen)) {}

  void add(const std::string& name, const Tensor& weight, const Tensor& gradient);
  void set_gradients(const std::vector<MovedGradient>& moves, Stream stream);
  const Named& weight(const std::string& name) const;
  const Named& gradient(const std::string& name) const;
  // The first refuses what the second could not do.
  void check_replacement(const std::string& name, const Tensor& weight,
                         const Tensor& gradient) const;
  void replace(const std::string& name, const Tensor& weight, const Tensor& gradient);
  Parameter* at(size_t index) { return index < trained_.size() ? &trained_[index] : nullptr; }

  void check_layout() const;  // Before hooks declare.
  void check_claims() const;  // After.

 private:
  TensorTable& tensors_;
  std::vector<std::string> frozen_;
  std::deque<Parameter> trained_;
};

}  // namespace stepwell::detail
