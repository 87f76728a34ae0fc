#include "data/dataset.hpp"

#include <numeric>
#include <random>

#include "data/examples.hpp"

namespace app {
namespace {

using sw::DType;
using sw::require;

std::optional<std::string> given(const sw::Value& value) {
  return value.present() ? std::optional(value.string()) : std::nullopt;
}

std::optional<Source> source_of(const sw::Section& data, const std::string& split) {
  const auto table = given(data[split + ".file"]);
  const auto features = given(data[split + ".features"]);
  const auto labels = given(data[split + ".labels"]);
  if (!table && !features && !labels) return std::nullopt;
  require(table ? !features && !labels : features && labels, "data.", split,
          " takes either 'file', or both 'features' and 'labels'");
  return Source{table ? *table : *features,
                labels,
                given(data[split + ".label_column"]),
                data["ignore_columns"].strings(),
                csv_options(data),
                data["features_tensor"].string(),
                data["labels_tensor"].string()};
}

Array read_per_row(const sw::Section& data, const char* key, const char* tensor,
                   const std::string& features_file, int64_t rows) {
  const std::string file = data[key].string();
  Array array = read_numbers(file, tensor, csv_options(data));
  require(!array.shape.empty() && array.count() == array.shape[0], file,
          " must have one number a row, not ", array.tensor());
  require(array.count() == rows, file, " has ", array.count(), " rows, but ", features_file,
          " has ", rows);
  array.shape = {rows};
  return array;
}

Array checked_weights(Array array, const std::string& file) {
  array = std::move(array).converted(DType::f64);
  const auto weights = array.values<double>();
  const auto bad =
      std::ranges::find_if(weights, [](double w) { return !std::isfinite(w) || w < 0; });
  require(bad == weights.end(), file, ": the weight at [", bad - weights.begin(),
          "] is negative, NaN or Inf");
  require(std::ranges::max(weights) > 0, file, ": every weight is zero");
  return array;
}

// The same rows whatever the seed, so that runs can be compared. Each label keeps a training row.
void hold_out(Dataset& dataset, double share) {
  const Split all = std::move(dataset.train);
  std::vector<int64_t> left(dataset.encoding.classes.size());
  for (const int32_t label : all.labels) ++left[label];
  std::vector<int64_t> wanted = left;
  for (int64_t& count : wanted)
    count = std::min<int64_t>(std::llround(share * static_cast<double>(count)), count - 1);
  std::mt19937_64 random(0);
  std::vector<int64_t> held;
  for (int64_t row = 0; row < all.rows(); ++row) {
    const int32_t label = all.labels[row];
    const bool holds = static_cast<int64_t>(random() % left[label]--) < wanted[label];
    wanted[label] -= holds ? 1 : 0;
    (holds ? held : dataset.rows_in_file).push_back(row);
  }
  require(!held.empty(), "data.holdout: ", share, " of each label's rows is not one row");
  const auto part = [&](const std::vector<int64_t>& rows) {
    Split split{all.features.picked(0, rows), {}};
    for (const int64_t row : rows) split.labels.push_back(all.labels[row]);
    return split;
  };
  dataset.test = part(held);
  dataset.train = part(dataset.rows_in_file);
  for (auto* per_row : {&dataset.weights, &dataset.row_counts}) {
    if (*per_row) *per_row = (*per_row)->picked(0, dataset.rows_in_file);
  }
}

}  // namespace

CsvOptions csv_options(const sw::Section& data) {
  CsvOptions options;
  if (data["header"].present()) options.has_header = data["header"].flag();
  if (data["decimal"].present()) options.decimal = decimal_named(data["decimal"].string());
  return options;
}

std::optional<Array> read_row_counts(const sw::Section& data) {
  if (!data["row_counts"].present()) return std::nullopt;
  return read_numbers(data["row_counts"].string(), "row_counts", csv_options(data));
}

Dataset read_dataset(const sw::Section& data) {
  const auto train = source_of(data, "train");
  const auto test = source_of(data, "test");
  const double holdout = data["holdout"].number();
  require(train.has_value(), "an mlp needs data.train: a 'file', or 'features' and 'labels'");
  require(!test || holdout == 0, "data.holdout and data.test do not go together");

  Dataset dataset;
  Encoding& encoding = dataset.encoding;
  Examples examples = read_examples(*train);
  encoding.columns = examples.columns;
  encoding.scale = data["scale"].number();
  if (!data["exact_labels"].flag()) examples.labels.require_unlike();
  encoding.classes = examples.labels.classes();
  dataset.train = {std::move(examples.features), examples.labels.numbered(encoding.classes)};
  const int64_t rows = dataset.train.rows();
  if (data["train.weights"].present()) {
    dataset.weights =
        checked_weights(read_per_row(data, "train.weights", "weights", train->file, rows),
                        data["train.weights"].string());
  }
  if (data["row_counts"].present())
    dataset.row_counts = read_per_row(data, "row_counts", "row_counts", train->file, rows);
  if (holdout > 0) hold_out(dataset, holdout);
  if (test) {
    examples = read_examples(*test, &encoding.columns);
    dataset.test = {std::move(examples.features), examples.labels.numbered(encoding.classes)};
  }
  if (data["standardize"].flag()) encoding.fit(dataset.train.features);
  dataset.train.features = encoding.standardized(std::move(dataset.train.features));
  if (dataset.test)
    dataset.test->features = encoding.standardized(std::move(dataset.test->features));
  return dataset;
}

}  // namespace app
