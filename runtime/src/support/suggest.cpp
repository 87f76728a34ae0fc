#include "support/suggest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

namespace stepwell::detail {
namespace {

constexpr size_t kLongestCompared = 128;
constexpr size_t kMostListed = 24;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (std::tolower(letter) == std::tolower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(const std::string& unknown, const std::vector<std::string>& known) {
  if (known.empty()) return "; there are none";
  const std::string_view word = std::string_view(unknown).substr(0, kLongestCompared);
  const std::string& nearest = *std::ranges::min_element(
      known, {}, [&](const std::string& name) { return edit_distance(word, name); });
  if (edit_distance(word, nearest) <= std::max<size_t>(2, word.size() / 3)) {
    return fmt::format("; did you mean '{}'?", nearest);
  }
  const auto listed = std::span(known).first(std::min(known.size(), kMostListed));
  return fmt::format("; there are: {}{}", fmt::join(listed, ", "),
                     listed.size() < known.size() ? ", ..." : "");
}

}  // namespace stepwell::detail
