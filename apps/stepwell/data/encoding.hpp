#pragma once

#include "data/array.hpp"
#include "data/columns.hpp"

namespace app {

// How a user's rows become a model's inputs, and its outputs the user's labels. Checkpoints keep
// it.
struct Encoding {
  Columns columns;
  std::vector<double> means, deviations;  // Of each feature, if they are standardized.
  double scale = 1;                       // Applied last, as rows are gathered.
  std::vector<std::string> classes;

  void fit(const Array& features);
  Array standardized(Array features) const;

  sw::Metadata to_metadata() const;
  // Empty for a checkpoint that the trainer did not write.
  static std::optional<Encoding> of_checkpoint(const std::filesystem::path& file);
  // Refuses to go on from weights that would mean something else now.
  void require_same_as(const std::filesystem::path& checkpoint) const;
};

}  // namespace app
