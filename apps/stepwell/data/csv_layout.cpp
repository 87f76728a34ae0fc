#include "data/csv_layout.hpp"

#include <algorithm>
#include <map>

#include "data/csv_rows.hpp"

namespace app {
namespace {

struct Row {
  std::vector<std::string> cells;  // Without the empty ones at its end.
  std::vector<bool> is_number;
  int64_t numbers = 0;
};

// The first rows of a file, as one delimiter splits them.
struct Sample {
  Sample(std::string_view head, bool is_whole, char delimiter) : delimiter(delimiter) {
    constexpr size_t kRows = 200;
    CsvRows source(
        [&](std::span<char> bytes) {
          const size_t size = head.copy(bytes.data(), bytes.size());
          head.remove_prefix(size);
          return size;
        },
        delimiter);
    while (rows.size() < kRows && source.next()) {
      Row& row = rows.emplace_back(Row{{source.cells().begin(), source.cells().end()}, {}});
      while (row.cells.back().empty()) row.cells.pop_back();
      for (const std::string& cell : row.cells) row.is_number.push_back(is_number(cell));
      row.numbers = std::ranges::count(row.is_number, true);
      numbers += row.numbers;
    }
    if (!is_whole && rows.size() > 1) rows.pop_back();
  }

  // Rows with numbers are the data, unless there are none.
  bool is_data(const Row& row) const { return row.numbers > 0 || numbers == 0; }

  // The commonest; of equals, the largest.
  size_t usual_width() const {
    std::map<size_t, int, std::greater<>> counts;
    for (const Row& row : rows) counts[row.cells.size()] += is_data(row) ? 1 : 0;
    return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })
        ->first;
  }

  std::vector<size_t> numeric_columns(size_t width) const {
    std::vector<int> votes(width);
    for (const Row& row : rows) {
      if (row.numbers == 0 || row.cells.size() != width) continue;
      for (size_t i = 0; i < width; ++i) votes[i] += row.is_number[i] ? 1 : -1;
    }
    std::vector<size_t> columns;
    for (size_t i = 0; i < width; ++i) {
      if (votes[i] >= 0 && numbers > 0) columns.push_back(i);
    }
    return columns;
  }

  Decimal first_mark(size_t from_row, const std::vector<size_t>& columns) const {
    for (size_t row = from_row; row < rows.size(); ++row) {
      for (const size_t i : columns) {
        if (i >= rows[row].cells.size()) break;
        if (const Decimal mark = mark_of(rows[row].cells[i]); mark != Decimal::unknown) return mark;
      }
    }
    return Decimal::unknown;
  }

  char delimiter;
  std::vector<Row> rows;
  int64_t numbers = 0;
};

// The right delimiter leaves the most numbers. Commas are last, as they may be decimal marks.
Sample best_sample(std::string_view head, bool is_whole) {
  const auto score = [](const Sample& sample) {
    return sample.numbers > 0 || sample.rows.empty() ? std::pair(sample.numbers, size_t{0})
                                                     : std::pair(int64_t{0}, sample.usual_width());
  };
  std::optional<Sample> best;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    if (delimiter != ',' && !head.contains(delimiter)) continue;
    Sample sample(head, is_whole, delimiter);
    if (!best || score(sample) > score(*best)) best = std::move(sample);
  }
  return std::move(*best);
}

// Every column has a name, except that the first ones may hold row numbers or nothing.
bool names_columns(const Row& row, size_t width) {
  const auto named = std::ranges::find_if_not(row.cells, &std::string::empty);
  return row.cells.size() >= width &&
         std::none_of(named, row.cells.end(), std::mem_fn(&std::string::empty));
}

bool counts_from_zero(const Row& row) {
  const size_t first = row.cells[0].empty() ? 1 : 0;
  for (size_t i = first; i < row.cells.size(); ++i) {
    if (row.cells[i] != std::to_string(i - first)) return false;
  }
  return row.cells.size() > 2;
}

}  // namespace

CsvLayout CsvLayout::of(std::string_view head, bool is_whole, const CsvOptions& options) {
  const Sample sample = best_sample(head, is_whole);
  CsvLayout layout{.delimiter = sample.delimiter, .decimal = options.decimal};
  if (sample.rows.empty()) return layout;
  const size_t width = sample.usual_width();
  const auto numeric = sample.numeric_columns(width);
  const auto numbers_in = [&](const Row& row) {
    return std::ranges::count_if(
        numeric, [&](size_t i) { return i < row.cells.size() && row.is_number[i]; });
  };

  // The table begins at its header, or else at the first row that might be data.
  const auto is_header = [&](const Row& row) {
    const bool has_words = !numeric.empty() && numbers_in(row) == 0;
    return names_columns(row, width) && options.has_header.value_or(has_words);
  };
  auto first = std::ranges::find_if(sample.rows, [&](const Row& row) {
    return is_header(row) || numbers_in(row) == std::ssize(numeric);
  });
  layout.has_header = first != sample.rows.end() && is_header(*first);
  if (!layout.has_header) {
    first = std::find_if(sample.rows.begin(), first, [&](const Row& row) {
      return numbers_in(row) > 0 || row.cells.size() >= width;
    });
  }
  if (first == sample.rows.end()) first = sample.rows.begin();

  layout.title_rows = first - sample.rows.begin();
  layout.has_header = layout.has_header || options.has_header == true;
  layout.may_be_numbered = !options.has_header && counts_from_zero(*first);
  layout.columns = static_cast<int64_t>(layout.has_header ? first->cells.size() : width);
  if (layout.decimal == Decimal::unknown)
    layout.decimal = sample.first_mark(layout.title_rows + (layout.has_header ? 1 : 0), numeric);
  return layout;
}

}  // namespace app
