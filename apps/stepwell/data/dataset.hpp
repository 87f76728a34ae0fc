#pragma once

#include "data/array.hpp"

namespace app {

inline constexpr std::array kDataOptions = {
    sw::Option::path("train.features", sw::Option::kOptional,
                     "An array with a row for each example."),
    sw::Option::path("train.labels", sw::Option::kOptional,
                     "An array of whole numbers, one a row."),
    sw::Option::path("train.weights", sw::Option::kOptional, "A sampling weight for each row."),
    sw::Option::path("test.features", sw::Option::kOptional, "Examples to test on at the end."),
    sw::Option::path("test.labels", sw::Option::kOptional, "Their labels."),
    sw::Option::path("graph", sw::Option::kOptional,
                     "A folder in the Open Graph Benchmark's raw layout."),
    sw::Option::string("split", sw::Option::kOptional,
                       "Which of the graph's splits, if it has several."),
    sw::Option::flag("directed", "false", "An edge leads only from its first node to its second."),
    sw::Option::flag("edges_on_host", "false", "Sample the graph in host memory."),
    sw::Option::path("row_counts", sw::Option::kOptional,
                     "How often each row is wanted; the GPU gets the hottest."),
    sw::Option::number("scale", "1", "Multiplies every feature."),
};

struct Split {
  Array features;               // [rows, width]: u8 if the file is, else f32.
  std::vector<int32_t> labels;  // Positions in Dataset::classes.

  int64_t rows() const { return features.shape[0]; }
  int64_t width() const { return features.shape[1]; }
};

struct Dataset {
  Split train;
  std::optional<Split> test;
  std::optional<Array> weights;  // f64
  std::optional<Array> row_counts;
  std::vector<int64_t> classes;  // The labels that the training rows have, in order.
  double scale = 1;
};

Dataset read_dataset(const sw::Section& data);
std::optional<Array> read_row_counts(const sw::Section& data);
// Each label's position in `classes`. If there are none yet, these labels decide them.
std::vector<int32_t> number_labels(std::span<const int64_t> labels, std::vector<int64_t>& classes,
                                   const std::string& file);

}  // namespace app
