#include "data/columns.hpp"

#include <numeric>
#include <set>

#include "data/csv.hpp"
#include "data/labels.hpp"

namespace app {
namespace {

std::vector<int64_t> all_but(int64_t count, const std::set<int64_t>& left_out) {
  std::vector<int64_t> columns(count);
  std::ranges::iota(columns, 0);
  std::erase_if(columns, [&](int64_t i) { return left_out.contains(i); });
  return columns;
}

}  // namespace

Header::Header(std::string file, int64_t count, std::vector<std::string> names)
    : file(std::move(file)), count(count), names(std::move(names)) {
  for (int64_t i = 0; i < std::ssize(this->names); ++i) {
    exact_.emplace(this->names[i], i);
    loose_.emplace(folded(this->names[i]), i);
  }
}

std::optional<int64_t> Header::named(const std::string& name) const {
  const auto [first, end] =
      exact_.contains(name) ? exact_.equal_range(name) : loose_.equal_range(folded(name));
  if (first == end) return std::nullopt;
  sw::require(std::next(first) == end, file, " has two columns named ", in_quotes(name));
  return first->second;
}

int64_t Header::find(const std::string& key, const char* option) const {
  if (const auto column = named(key)) return *column;
  const auto number = parse_integer(key);
  sw::require(number.has_value(), option, ": ", file, " has no column ", in_quotes(key),
              names.empty() ? ", as it has no header above rows of numbers" : "");
  sw::require(*number >= -count && *number < count, option, ": ", file, " has no column ", *number,
              "; its columns are 0 to ", count - 1);
  return *number < 0 ? count + *number : *number;
}

Columns Columns::choose(const Header& header, const std::optional<std::string>& label,
                        const std::vector<std::string>& ignored) {
  Columns columns{header.count, header.names, {}, {}};
  std::set<int64_t> left_out;
  for (const std::string& key : ignored) left_out.insert(header.find(key, "data.ignore_columns"));
  if (label) left_out.insert(*(columns.label = header.find(*label, "label_column")));
  for (int64_t i = 0; i < std::ssize(header.names); ++i) {
    require_plain_text(header.names[i], sw::concat(header.file, ": the name of column ", i));
    if (header.names[i].empty()) left_out.insert(i);
    if (!left_out.contains(i)) header.named(header.names[i]);  // Refuses a name that comes twice.
  }
  columns.features = all_but(header.count, left_out);
  sw::require(!columns.features.empty(), header.file, " has no column left for features",
              header.count == 1 ? "; put commas, semicolons or tabs between its cells" : "");
  return columns;
}

Columns Columns::find_in(const Header& header,
                         const std::optional<std::string>& other_label) const {
  Columns found{header.count, header.names, {}, {}};
  if (other_label) found.label = header.find(*other_label, "label_column");
  const auto width = std::ssize(features);
  if (!names.empty() && !header.names.empty()) {
    for (const std::string& name : feature_names()) {
      const auto column = header.named(name);
      sw::require(column.has_value(), header.file, " has no column ", in_quotes(name),
                  ", which the model was trained on");
      found.features.push_back(*column);
    }
    if (label && !other_label) found.label = header.named(names[*label]);
  } else if (header.count == count && (!other_label || found.label == label)) {
    found.features = features;
    found.label = label;
  } else if (header.count == width + (other_label ? 1 : 0)) {
    found.features = all_but(header.count, {found.label.value_or(-1)});
  } else if (header.count == count - 1 && label && !other_label) {
    for (const int64_t i : features) found.features.push_back(i - (i > *label ? 1 : 0));
  } else {
    sw::refuse(header.file, " has ", header.count, " columns, but the training file has ", count,
               ", of which ", width, " are features");
  }
  return found;
}

std::vector<std::string> Columns::feature_names() const {
  std::vector<std::string> chosen;
  for (size_t i = 0; i < features.size() && !names.empty(); ++i)
    chosen.push_back(names[features[i]]);
  return chosen;
}

}  // namespace app
