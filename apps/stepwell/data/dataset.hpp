#pragma once

#include "data/csv_layout.hpp"
#include "data/encoding.hpp"

namespace app {

inline constexpr auto kDataOptions = [] {
  using sw::Option;
  constexpr const char* kOptional = Option::kOptional;
  return std::array{
      Option::path("train.file", kOptional, "A table with a row for each example, and its label."),
      Option::string("train.label_column", kOptional,
                     "Its name, or its number from 0. By default it is the last, -1."),
      Option::path("train.features", kOptional, "Instead of a table: the examples,"),
      Option::path("train.labels", kOptional, "and a whole number or a word for each."),
      Option::path("train.weights", kOptional, "A sampling weight for each row."),
      Option::path("test.file", kOptional, "A table to test on."),
      Option::string("test.label_column", kOptional, "By default, as in the training table."),
      Option::path("test.features", kOptional, "Instead of a table: examples to test on,"),
      Option::path("test.labels", kOptional, "and their labels."),
      Option::number("holdout", "0", "Test on this share of each label's training rows instead.")
          .at_least(0)
          .below(1),
      Option::string("ignore_columns", "[]", "Names or numbers of columns to leave out.").list(),
      Option::flag("standardize", "false",
                   "Give each feature a mean of 0 and a deviation of 1 over the training rows."),
      Option::number("scale", "1", "Multiplies every feature, after that."),
      Option::flag("header", kOptional, "Whether text files name their columns, if it is unclear."),
      Option::choice("decimal", kOptional, "point|comma", "Their decimal mark, if it is unclear."),
      Option::flag("exact_labels", "false", "Labels such as Cat and cat are two, not a mistake."),
      Option::string("features_tensor", "features", "Its name, in a safetensors file of several."),
      Option::string("labels_tensor", "labels", "The same for the labels."),
      Option::path("graph", kOptional, "A folder in the Open Graph Benchmark's raw layout."),
      Option::string("split", kOptional, "Which of the graph's splits, if it has several."),
      Option::flag("directed", "false", "An edge leads only from its first node to its second."),
      Option::flag("edges_on_host", "false", "Sample the graph in host memory."),
      Option::path("row_counts", kOptional,
                   "How often each row is wanted; the GPU gets the hottest."),
  };
}();

struct Split {
  Array features;               // [rows, width]: u8 or f32.
  std::vector<int32_t> labels;  // Positions in Encoding::classes.

  int64_t rows() const { return features.shape[0]; }
  int64_t width() const { return features.shape[1]; }
};

struct Dataset {
  Encoding encoding;
  Split train;
  std::optional<Split> test;
  std::optional<Array> weights;  // f64
  std::optional<Array> row_counts;
  std::vector<int64_t> rows_in_file;  // Of the training rows, if some were held out.
};

Dataset read_dataset(const sw::Section& data);
std::optional<Array> read_row_counts(const sw::Section& data);
CsvOptions csv_options(const sw::Section& data);

}  // namespace app
