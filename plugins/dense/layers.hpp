#pragma once

#include "cross_entropy.hpp"

namespace stepwell::dense {

struct Layer {
  Tensor input, weight, output;
  bool relu;
  Tensor bias = {}, weight_gradient = {}, bias_gradient = {};
};

void add_layers(Plugin& plugin);

// Both passes and the loss, fused. The task is empty if the stack is not one that it can take.
Task plan_narrow_on_cuda(const Context& context, const std::vector<Layer>& layers,
                         const CrossEntropy& loss);

}  // namespace stepwell::dense
