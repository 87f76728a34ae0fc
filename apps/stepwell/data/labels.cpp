#include "data/labels.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/csv.hpp"

namespace app {
namespace {

using sw::DType;

constexpr size_t kMostLabels = 1 << 20;
constexpr size_t kLongestLabel = 1000;

// NumPy pads its bytes, or its UTF-32, with zeros.
std::string word_at(const Array& array, int64_t row) {
  const int64_t length = array.shape[1];
  if (array.dtype == DType::u8) {
    const std::string padded(array.bytes.data() + row * length, length);
    return padded.substr(0, padded.find('\0'));
  }
  const std::u32string padded(array.values<char32_t>().data() + row * length, length);
  return std::filesystem::path(padded.substr(0, padded.find(U'\0'))).string();
}

}  // namespace

std::string folded(std::string text) {
  for (char& c : text) c = c == ' ' ? '_' : c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c;
  if (text.ends_with('.')) text.pop_back();
  return text;
}

void require_plain_text(std::string_view text, const std::string& what) {
  sw::require(sw::printable(text) == text, what, " has a control character or a line break");
  try {
    nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    sw::refuse(what, " is not UTF-8; save the file as UTF-8");
  }
}

Labels Labels::of(Array array, const std::string& file) {
  sw::require(array.is_text ? array.shape.size() == 2
                            : !array.shape.empty() && array.count() == array.shape[0],
              file, " must have one label a row, not ", array.tensor());
  const bool is_float = sw::is_float(array.dtype);
  if (!array.is_text) array = std::move(array).converted(is_float ? DType::f64 : DType::i64);
  Labels labels(file, "row");
  for (int64_t row = 0; row < array.shape[0]; ++row) {
    try {
      labels.add(array.is_text ? word_at(array, row)
                 : is_float    ? fmt::to_string(array.values<double>()[row])
                               : fmt::to_string(array.values<int64_t>()[row]),
                 row);
    } catch (const std::filesystem::filesystem_error&) {
      sw::refuse(file, ": row ", row, ": the label is not Unicode");
    }
  }
  return labels;
}

void Labels::add(std::string_view text, int64_t place) {
  const auto [found, is_new] = by_text_.try_emplace(std::string(text), distinct_.size());
  if (is_new) distinct_.push_back({name_of(text, place), place, 0});
  ++distinct_[found->second].rows;
  of_rows_.push_back(found->second);
}

// Digits stay as they are, so that a code keeps its leading zeros and a long number its last
// digits.
std::string Labels::name_of(std::string_view text, int64_t place) const {
  const std::string label = sw::concat(file_, ": ", unit_, " ", place, ": the label");
  sw::require(distinct_.size() < kMostLabels, label, "s pass the limit of ", kMostLabels, " kinds");
  sw::require(!text.empty(), label, " is empty");
  sw::require(text.size() <= kLongestLabel, label, " passes the limit of ", kLongestLabel,
              " bytes");
  require_plain_text(text, label);
  const bool has_letters = text.find_first_not_of("+-0123456789") != std::string_view::npos;
  const auto number = parse_number(text, mark_of(text));
  if (!number || (!has_letters && text[0] != '+' && text != "-0")) return std::string(text);
  sw::require(*number == std::floor(*number) && std::fabs(*number) < 0x1p53, label, " ",
              in_quotes(text), " is neither a whole number nor a word");
  return std::to_string(static_cast<int64_t>(*number));
}

std::optional<std::string> Labels::lone_first_word() const {
  if (of_rows_.empty() || of_rows_[0] == kAbsent) return std::nullopt;
  const Distinct& first = distinct_[of_rows_[0]];
  return first.rows == 1 && !is_number(first.name) ? std::optional(first.name) : std::nullopt;
}

void Labels::drop_first_row() {
  --distinct_[of_rows_[0]].rows;
  of_rows_.erase(of_rows_.begin());
}

void Labels::require_unlike() const {
  std::unordered_map<std::string, const Distinct*> seen;
  for (const Distinct& each : distinct_) {
    if (each.rows == 0 || each.name.size() == 1) continue;  // Letters are classes in both cases.
    const Distinct& first = *seen.emplace(folded(each.name), &each).first->second;
    sw::require(first.name == each.name, file_, ": ", unit_, " ", each.first_place, ": the label ",
                in_quotes(each.name), " is much like ", in_quotes(first.name), " in ", unit_, " ",
                first.first_place, "; spell them alike, or set data.exact_labels: true");
  }
}

std::vector<std::string> Labels::classes() const {
  std::vector<std::string> names;
  for (const Distinct& each : distinct_) {
    if (each.rows > 0) names.push_back(each.name);
  }
  std::ranges::sort(names, {}, [](const std::string& name) {
    const auto number = parse_integer(name);
    return std::tuple(!number, number.value_or(0), std::string_view(name));
  });
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

std::vector<int32_t> Labels::numbered(const std::vector<std::string>& classes) const {
  std::unordered_map<std::string_view, int32_t> positions;
  for (const std::string& name : classes) positions.emplace(name, positions.size());
  std::vector<int32_t> of_distinct;
  for (const Distinct& each : distinct_) {
    const auto found = positions.find(each.name);
    sw::require(found != positions.end() || each.rows == 0, file_, ": ", unit_, " ",
                each.first_place, ": the label ", in_quotes(each.name),
                " is not among the training labels");
    of_distinct.push_back(found != positions.end() ? found->second : kAbsent);
  }
  std::vector<int32_t> numbers = of_rows_;
  for (int32_t& number : numbers) number = number == kAbsent ? kAbsent : of_distinct[number];
  return numbers;
}

}  // namespace app
