#include "data/encoding.hpp"

#include <nlohmann/json.hpp>
#include <stepwell/safetensors.hpp>

#include "data/csv.hpp"

namespace app {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

constexpr const char* kKey = "data";

std::string difference(const Names& then, const Names& now) {
  const auto [old, next] = std::ranges::mismatch(then, now);
  const auto show = [](auto at, const Names& names) {
    return at == names.end() ? "nothing" : in_quotes(*at);
  };
  return sw::concat(show(old, then), " at position ", old - then.begin(), ", and the data now has ",
                    show(next, now));
}

}  // namespace

void Encoding::fit(const Array& features) {
  const int64_t rows = features.shape[0];
  const int64_t width = features.shape[1];
  const auto mean_of = [&](const auto& term) {
    std::vector<double> sums(width);
    std::vector<double> row(width);
    for (int64_t i = 0; i < rows; ++i) {
      sw::convert_array(features.tensor().rows(i, i + 1).data(), features.dtype, row.data(),
                        sw::DType::f64, width);
      for (int64_t k = 0; k < width; ++k) sums[k] += term(row[k], k);
    }
    for (double& sum : sums) sum /= static_cast<double>(rows);
    return sums;
  };
  means = mean_of([](double x, int64_t) { return x; });
  deviations = mean_of([&](double x, int64_t k) { return (x - means[k]) * (x - means[k]); });
  for (int64_t k = 0; k < width; ++k) {
    const double deviation = std::sqrt(deviations[k]);
    deviations[k] =
        deviation > 1e-12 * std::fabs(means[k]) ? deviation : 1;  // Else it is constant.
  }
}

Array Encoding::standardized(Array features) const {
  if (means.empty()) return features;
  features = std::move(features).converted(sw::DType::f32);
  for (auto rest = features.values<float>(); !rest.empty(); rest = rest.subspan(means.size())) {
    for (size_t k = 0; k < means.size(); ++k)
      rest[k] = static_cast<float>((rest[k] - means[k]) / deviations[k]);
  }
  return features;
}

sw::Metadata Encoding::to_metadata() const {
  const Json all = {{"columns", columns.count},
                    {"names", columns.names},
                    {"features", columns.features},
                    {"label", columns.label.value_or(-1)},
                    {"means", means},
                    {"deviations", deviations},
                    {"scale", scale},
                    {"classes", classes}};
  return {{kKey, all.dump()}};
}

std::optional<Encoding> Encoding::of_checkpoint(const std::filesystem::path& file) {
  const sw::Metadata metadata = sw::read_metadata(file);
  if (!metadata.contains(kKey)) return std::nullopt;
  const Json all = Json::parse(metadata.at(kKey));
  Encoding encoding{{all.at("columns"), all.at("names"), all.at("features"), {}},
                    all.at("means"),
                    all.at("deviations"),
                    all.at("scale"),
                    all.at("classes")};
  Columns& columns = encoding.columns;
  if (const int64_t label = all.at("label"); label >= 0) columns.label = label;
  const auto is_column = [&](int64_t i) { return i >= 0 && i < columns.count; };
  sw::require((columns.names.empty() || std::ssize(columns.names) == columns.count) &&
                  std::ranges::all_of(columns.features, is_column) &&
                  columns.label.value_or(-1) < columns.count &&
                  encoding.means.size() == encoding.deviations.size() &&
                  (encoding.means.empty() || encoding.means.size() == columns.features.size()),
              file.string(), " is corrupt: its columns do not fit together");
  return encoding;
}

void Encoding::require_same_as(const std::filesystem::path& checkpoint) const {
  const auto then = of_checkpoint(checkpoint);
  if (!then) return;
  const auto refuse = [&](const auto&... cause) {
    sw::refuse("cannot resume from ", checkpoint.string(), ": it was trained with ", cause...,
               "; to start a new run from its weights, use model.init");
  };
  const Names names = columns.feature_names();
  const Names old_names = then->columns.feature_names();
  const bool named = !names.empty() && !old_names.empty();
  if (then->classes != classes) refuse("the label ", difference(then->classes, classes));
  if (named && old_names != names) refuse("the feature ", difference(old_names, names));
  if (!named && then->columns.features != columns.features) refuse("other columns as features");
  if (then->scale != scale) refuse("data.scale: ", then->scale);
  if (then->means != means || then->deviations != deviations)
    refuse("other means and deviations, so data.standardize or the training rows have changed");
}

}  // namespace app
