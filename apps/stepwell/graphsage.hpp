#pragma once

#include "data/dataset.hpp"
#include "data/graph.hpp"
#include "model.hpp"

namespace app {

// Each layer is dense over a node's row beside the mean of its neighbours' rows. It trains on the
// tree that the `neighbours` hook samples, from the leaves to the seeds, and tests on whole
// neighbourhoods.
class GraphSage final : public Model {
 public:
  GraphSage(sw::Runtime& runtime, const sw::Section& options, const sw::Section& data, Graph graph,
            int64_t batch_size);

  void plan() override;
  double test_accuracy() override;
  const Encoding& encoding() const override { return graph_.encoding; }
  std::string describe_data() const override;

 private:
  std::string layer_options(size_t layer) const;
  sw::Table allocate_for_all_nodes(int64_t width) const;

  Graph graph_;
  double dropout_;
  sw::Table features_;
  std::vector<sw::Tensor> test_room_;  // A runtime keeps what it allocates, so tests share it.
};

}  // namespace app
