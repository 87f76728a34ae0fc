#include "data/examples.hpp"

#include <stepwell/safetensors.hpp>

#include "data/csv.hpp"

namespace app {
namespace {

using sw::DType;
using sw::require;
using Format = InputFile::Format;

Array read_binary(InputFile file, const std::string& tensor) {
  return file.format() == Format::safetensors ? read_tensor(file, tensor)
                                              : read_array(std::move(file));
}

Columns columns_in(const Header& header, const Source& source, const Columns* trained) {
  require(header.count > 0, header.file, " has no examples");
  const bool has_label = !source.labels_file;
  if (trained == nullptr) {
    return Columns::choose(
        header, has_label ? std::optional(source.label_column.value_or("-1")) : std::nullopt,
        source.ignored_columns);
  }
  Columns columns = trained->find_in(header, has_label ? source.label_column : std::nullopt);
  if (!has_label) columns.label.reset();
  return columns;
}

Examples read_text(InputFile file, const Source& source, const Columns* trained) {
  CsvFile csv(std::move(file), source.csv);
  const Columns columns = columns_in({source.file, csv.columns(), csv.names()}, source, trained);
  Array features{DType::f32, {0, std::ssize(columns.features)}, {}};
  Labels labels(source.file, "line");
  int64_t first_line = 0;
  for (; csv.next_row(); ++features.shape[0]) {
    if (first_line == 0) first_line = csv.line();
    for (const int64_t i : columns.features)
      csv.append(features, static_cast<float>(csv.number(i, std::numeric_limits<float>::max())));
    if (!columns.label) continue;
    const std::string_view label = csv.text(*columns.label);
    label.empty() && !source.needs_labels ? labels.add_absent() : labels.add(label, csv.line());
  }
  // Columns may be named by numbers, such as wavelengths.
  const auto word = csv.names().empty() ? labels.lone_first_word() : std::nullopt;
  if (word && !source.csv.has_header && trained == nullptr) {
    sw::refuse(source.file, ": line ", first_line, ": no other row has the label ",
               in_quotes(*word),
               ", so this may be a header or data; set the option header to true or false");
  }
  return {columns, std::move(features), std::move(labels)};
}

Examples read_rows(Array array, const Source& source, const Columns* trained) {
  require(!array.is_text, source.file, " has text, not numbers");
  require(!array.shape.empty() && array.count() > 0, source.file, " has no examples");
  array.shape = {array.shape[0], array.count() / array.shape[0]};
  Examples examples{columns_in({source.file, array.shape[1], {}}, source, trained), {}, {}};
  const Columns& columns = examples.columns;
  if (columns.label) examples.labels = Labels::of(array.picked(1, {*columns.label}), source.file);
  if (std::ssize(columns.features) != array.shape[1]) array = array.picked(1, columns.features);
  if (array.dtype != DType::u8) {
    array = std::move(array).converted(DType::f32);
    const auto values = array.values<float>();
    const auto bad =
        std::ranges::find_if(values, [](float x) { return !std::isfinite(x); }) - values.begin();
    require(bad == array.count(), source.file, ": the feature at [", bad / array.shape[1], ", ",
            columns.features[bad % array.shape[1]], "] is NaN, Inf or too large for f32");
  }
  examples.features = std::move(array);
  return examples;
}

Labels read_labels(const Source& source, int64_t rows) {
  const std::string& name = *source.labels_file;
  InputFile file(name);
  if (file.format() != Format::text)
    return Labels::of(read_binary(std::move(file), source.labels_tensor), name);
  CsvFile csv(std::move(file), source.csv);
  Labels labels(name, "line");
  if (csv.columns() == 0) return labels;
  const int64_t column = Header{name, csv.columns(), csv.names()}.find(
      source.label_column.value_or("-1"), "label_column");
  while (csv.next_row()) labels.add(csv.text(column), csv.line());
  // Above words, only the count shows a header.
  if (labels.rows() == rows + 1 && csv.names().empty() && labels.lone_first_word())
    labels.drop_first_row();
  return labels;
}

bool has_tensor(const std::string& file, const std::string& name) {
  return std::ranges::contains(sw::list_safetensors(file), name, &sw::StoredTensor::name);
}

}  // namespace

Examples read_examples(Source source, const Columns* trained) {
  InputFile file(source.file);
  const Format format = file.format();
  if (format == Format::safetensors && !source.labels_file &&
      has_tensor(source.file, source.labels_tensor))
    source.labels_file = source.file;
  Examples examples =
      format == Format::text
          ? read_text(std::move(file), source, trained)
          : read_rows(read_binary(std::move(file), source.features_tensor), source, trained);
  const int64_t rows = examples.features.shape[0];
  require(rows > 0, source.file, " has no examples");
  if (source.labels_file) {
    examples.labels = read_labels(source, rows);
    require(examples.labels.rows() == rows, *source.labels_file, " has ", examples.labels.rows(),
            " rows, but ", source.file, " has ", rows);
  }
  require(examples.labels.rows() > 0 || !source.needs_labels, source.file,
          " has no column of labels; name it with label_column");
  return examples;
}

Array read_numbers(const std::string& file, const std::string& tensor, const CsvOptions& csv) {
  InputFile input(file);
  if (input.format() == Format::text) return read_csv(file, DType::f32, csv);
  Array array = read_binary(std::move(input), tensor);
  require(!array.is_text, file, " has text, not numbers");
  return array;
}

}  // namespace app
