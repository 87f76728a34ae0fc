#pragma once

#include "data/array.hpp"

namespace app {

inline constexpr std::array kDataOptions = {
    sw::Option::path("train.features", sw::Option::kRequired,
                     "An array with a row for each example."),
    sw::Option::path("train.labels", sw::Option::kRequired,
                     "An array of whole numbers, one a row."),
    sw::Option::path("train.weights", sw::Option::kOptional, "A sampling weight for each row."),
    sw::Option::path("test.features", sw::Option::kOptional, "Examples to test on at the end."),
    sw::Option::path("test.labels", sw::Option::kOptional, "Their labels."),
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
  std::vector<int64_t> classes;  // The labels that the training rows have, in order.
  double scale = 1;
};

Dataset read_dataset(const sw::Section& data);

}  // namespace app
