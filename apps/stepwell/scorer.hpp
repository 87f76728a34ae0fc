#pragma once

#include "data/array.hpp"

namespace app {

// An MLP's forward pass over any number of rows, a batch at a time.
class Scorer {
 public:
  // `parameters` is each layer's weight and bias.
  Scorer(sw::Runtime& runtime, const std::vector<sw::Tensor>& parameters, const Array& features,
         double scale);

  // each(row, its logits), in order, with the weights as they are now.
  void score(const std::function<void(int64_t, std::span<const float>)>& each) const;

 private:
  sw::Runtime& runtime_;
  int64_t rows_;
  sw::Tensor wanted_, logits_;
  sw::Op gather_, forward_;
};

Array download_floats(sw::Runtime& runtime, const sw::Tensor& tensor);

inline int32_t best_class(std::span<const float> logits) {
  return static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
}

}  // namespace app
