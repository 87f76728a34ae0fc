// Rows of features with their labels, from files of any format.
#pragma once

#include "data/columns.hpp"
#include "data/csv_layout.hpp"
#include "data/labels.hpp"

namespace app {

struct Source {
  std::string file;
  std::optional<std::string> labels_file, label_column;
  std::vector<std::string> ignored_columns;
  CsvOptions csv;
  std::string features_tensor = "features", labels_tensor = "labels";
  bool needs_labels = true;
};

struct Examples {
  Columns columns;
  Array features;  // [rows, width]: u8 if the file is, else f32.
  Labels labels;   // It has no rows if there are none.
};

// With `trained`, it looks for those columns; otherwise it chooses them.
Examples read_examples(Source source, const Columns* trained = nullptr);

// Numbers from a file of any format. `tensor` picks one, if it has several.
Array read_numbers(const std::string& file, const std::string& tensor, const CsvOptions& csv);

}  // namespace app
