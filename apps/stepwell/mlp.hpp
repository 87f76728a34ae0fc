#pragma once

#include "data/dataset.hpp"
#include "model.hpp"
#include "scorer.hpp"

namespace app {

// Dense layers with ReLU between them. It trains on batch.features and batch.labels.
class Mlp final : public Model {
 public:
  Mlp(sw::Runtime& runtime, const sw::Section& options, Dataset data, int64_t batch_size);

  void plan() override;
  bool can_test() const override { return data_.test.has_value(); }
  double test_accuracy() override;
  const Encoding& encoding() const override { return data_.encoding; }
  int64_t row_in_file(int64_t row) const override;
  std::string describe_data() const override;

 private:
  std::vector<sw::Tensor> parameters() const;

  Dataset data_;
  std::optional<Scorer> tester_;
};

}  // namespace app
