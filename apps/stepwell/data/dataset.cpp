#include "data/dataset.hpp"

namespace app {
namespace {

using sw::DType;
using sw::require;

Array read_features(const std::string& file) {
  Array array = read_array(file);
  require(!array.shape.empty() && array.count() > 0, file, " has no examples");
  const int64_t width = array.count() / array.shape[0];
  array.shape = {array.shape[0], width};
  if (array.dtype == DType::u8) return array;
  array = std::move(array).converted(DType::f32);
  const auto values = array.values<float>();
  const auto bad =
      std::ranges::find_if(values, [](float x) { return !std::isfinite(x); }) - values.begin();
  require(bad == array.count(), file, ": the feature at [", bad / width, ", ", bad % width,
          "] is NaN, Inf or too large for f32");
  return array;
}

Array read_column(const std::string& file, int64_t rows, const std::string& features_file) {
  Array array = read_array(file);
  require(!array.shape.empty() && array.count() == array.shape[0], file,
          " must have one number a row, not ", array.tensor());
  require(array.count() == rows, file, " has ", array.count(), " rows, but ", features_file,
          " has ", rows);
  return array;
}

std::vector<int64_t> whole_numbers(Array array, const std::string& file) {
  if (sw::is_float(array.dtype)) {
    array = std::move(array).converted(DType::f64);
    for (int64_t row = 0; row < array.count(); ++row) {
      const double label = array.values<double>()[row];
      require(label == std::floor(label) && std::fabs(label) < 0x1p53, file, ": the label ", label,
              " at [", row, "] is not a whole number");
    }
  }
  array = std::move(array).converted(DType::i64);
  return {array.values<int64_t>().begin(), array.values<int64_t>().end()};
}

Split read_split(const sw::Section& data, const std::string& name, std::vector<int64_t>& classes) {
  const std::string features_file = data[name + ".features"].string();
  const std::string labels_file = data[name + ".labels"].string();
  Split split{read_features(features_file), {}};
  const auto labels =
      whole_numbers(read_column(labels_file, split.rows(), features_file), labels_file);
  split.labels = number_labels(labels, classes, labels_file);
  return split;
}

Array read_weights(const sw::Section& data, int64_t rows) {
  const std::string file = data["train.weights"].string();
  Array array = read_column(file, rows, data["train.features"].string()).converted(DType::f64);
  const auto weights = array.values<double>();
  const auto bad =
      std::ranges::find_if(weights, [](double w) { return !std::isfinite(w) || w < 0; });
  require(bad == weights.end(), file, ": the weight at [", bad - weights.begin(),
          "] is negative, NaN or Inf");
  require(std::ranges::max(weights) > 0, file, ": every weight is zero");
  return array;
}

}  // namespace

std::vector<int32_t> number_labels(std::span<const int64_t> labels, std::vector<int64_t>& classes,
                                   const std::string& file) {
  if (classes.empty()) {
    classes.assign(labels.begin(), labels.end());
    std::ranges::sort(classes);
    classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
  }
  std::vector<int32_t> numbers;
  for (const int64_t label : labels) {
    const auto found = std::ranges::lower_bound(classes, label);
    require(found != classes.end() && *found == label, file, ": the label ", label, " at [",
            numbers.size(), "] is not among the training labels");
    numbers.push_back(static_cast<int32_t>(found - classes.begin()));
  }
  return numbers;
}

std::optional<Array> read_row_counts(const sw::Section& data) {
  if (!data["row_counts"].present()) return std::nullopt;
  return read_array(data["row_counts"].string());
}

Dataset read_dataset(const sw::Section& data) {
  require(data["train.features"].present() && data["train.labels"].present(),
          "an mlp needs data.train.features and data.train.labels");
  require(data["test.features"].present() == data["test.labels"].present(),
          "data.test needs both 'features' and 'labels'");
  Dataset dataset;
  dataset.scale = data["scale"].number();
  dataset.train = read_split(data, "train", dataset.classes);
  if (data["train.weights"].present()) dataset.weights = read_weights(data, dataset.train.rows());
  dataset.row_counts = read_row_counts(data);
  if (data["test.features"].present()) {
    dataset.test = read_split(data, "test", dataset.classes);
    require(dataset.test->width() == dataset.train.width(), data["test.features"].string(), " has ",
            dataset.test->width(), " features a row, but the training rows have ",
            dataset.train.width());
  }
  return dataset;
}

}  // namespace app
