#include "data/csv_rows.hpp"

#include <algorithm>
#include <stepwell/error.hpp>
#include <utility>

namespace app {
namespace {

constexpr size_t kPieceBytes = 1 << 16;
constexpr size_t kMostCellBytes = 1 << 20;
constexpr size_t kMostRowBytes = 16 << 20;
constexpr size_t kMostColumns = 1 << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::string_view trimmed(std::string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c < 0x7f; };
  if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\xc2\xa0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace

CsvRows::CsvRows(Source source, char delimiter)
    : source_(std::move(source)), piece_(kPieceBytes, '\0') {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, delimiter);
  csv_set_blk_size(&parser_, kPieceBytes);
}

bool CsvRows::next() {
  for (;;) {
    while (next_row_ == rows_.size() && !ended_) parse_more();
    if (next_row_ == rows_.size()) {
      line_ = open_line_;
      return false;
    }
    const size_t first = next_row_ == 0 ? 0 : rows_[next_row_ - 1].end_cell;
    const Row row = rows_[next_row_++];
    line_ = row.line;
    cells_.clear();
    for (size_t i = first; i < row.end_cell; ++i) {
      const size_t begin = i == 0 ? 0 : cell_ends_[i - 1];
      cells_.emplace_back(text_.data() + begin, cell_ends_[i] - begin);
    }
    if (!std::ranges::all_of(cells_, &std::string_view::empty)) return true;
  }
}

void CsvRows::parse_more() {
  if (!rows_.empty()) {  // Only the cells of an unfinished row are kept.
    const size_t cells = rows_.back().end_cell;
    const size_t bytes = cell_ends_[cells - 1];
    text_.erase(0, bytes);
    cell_ends_.erase(cell_ends_.begin(), cell_ends_.begin() + static_cast<ptrdiff_t>(cells));
    for (size_t& end : cell_ends_) end -= bytes;
    rows_.clear();
    next_row_ = 0;
  }
  const auto on_cell = [](void* text, size_t size, void* self) {
    static_cast<CsvRows*>(self)->add_cell({static_cast<const char*>(text), size});
  };
  const auto on_row = [](int end, void* self) { static_cast<CsvRows*>(self)->end_row(end); };

  std::string_view piece(piece_.data(), source_(piece_));
  ended_ = piece.size() < kPieceBytes;
  if (!std::exchange(started_, true) && piece.starts_with(kByteOrderMark))
    piece.remove_prefix(kByteOrderMark.size());
  csv_parse(&parser_, piece.data(), piece.size(), on_cell, on_row, this);
  if (ended_) {
    csv_set_opts(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    if (csv_fini(&parser_, on_cell, on_row, this) != 0) problem_ = "a quote is never closed";
  } else if (csv_get_buffer_size(&parser_) > kMostCellBytes) {
    problem_ = stepwell::concat("a cell passes the limit of ", kMostCellBytes,
                                " bytes, or a quote is never closed");
  } else if (rows_.empty() && (cell_ends_.size() > kMostColumns || text_.size() > kMostRowBytes)) {
    problem_ = stepwell::concat("it passes the limit of ", kMostColumns, " columns or of ",
                                kMostRowBytes, " bytes");
  }
  ended_ = ended_ || !problem_.empty();
}

void CsvRows::add_cell(std::string_view text) {
  lines_within_ += std::ranges::count(text, '\n');
  text_ += trimmed(text);
  cell_ends_.push_back(text_.size());
}

void CsvRows::end_row(int terminator) {
  const bool has_cells = cell_ends_.size() > (rows_.empty() ? 0 : rows_.back().end_cell);
  if (has_cells) rows_.push_back({cell_ends_.size(), open_line_});
  const bool ends_crlf = terminator == '\n' && last_terminator_ == '\r' && !has_cells;
  open_line_ += std::exchange(lines_within_, 0) + (ends_crlf ? 0 : 1);
  last_terminator_ = terminator;
}

}  // namespace app
