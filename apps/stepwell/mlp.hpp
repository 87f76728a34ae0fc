#pragma once

#include "data/dataset.hpp"
#include "model.hpp"

namespace app {

// Dense layers with ReLU between them. It trains on batch.features and batch.labels.
class Mlp final : public Model {
 public:
  Mlp(sw::Runtime& runtime, const sw::Section& options, Dataset data, int64_t batch_size);

  void plan() override;
  std::optional<double> test_accuracy() const override;
  std::string describe_data() const override;

 private:
  std::vector<sw::Tensor> allocate_outputs(int64_t rows) const;
  sw::Op plan_forward(const sw::Tensor& input, const std::vector<sw::Tensor>& outputs) const;

  Dataset data_;
};

}  // namespace app
