#include "data/csv.hpp"

namespace app {

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 60;
  return sw::concat("'", text.substr(0, kLongest), text.size() > kLongest ? "...'" : "'");
}

CsvLayout CsvFile::find_layout(InputFile& file, const CsvOptions& options) {
  constexpr size_t kLongestHead = 64 << 20;
  constexpr int kEnoughLines = 16;
  const auto is_line_end = [](char c) { return c == '\n' || c == '\r'; };
  for (size_t size = 1 << 18;; size *= 4) {
    const std::string_view head = file.peek(size);
    file.require(!head.contains('\0'),
                 "it is not UTF-8 text, nor an IDX, .npy or safetensors file");
    const bool is_whole = head.size() < size;
    if (is_whole || size == kLongestHead || std::ranges::count_if(head, is_line_end) > kEnoughLines)
      return CsvLayout::of(head, is_whole, options);
  }
}

CsvFile::CsvFile(InputFile file, const CsvOptions& options)
    : file_(std::move(file)),
      layout_(find_layout(file_, options)),
      rows_([this](std::span<char> bytes) { return file_.read(bytes); }, layout_.delimiter) {
  for (int64_t i = 0; i < layout_.title_rows; ++i) rows_.next();
  if (layout_.has_header && rows_.next())
    names_.assign(rows_.cells().begin(), rows_.cells().begin() + columns());
  // Its limits are not the layout's to explain.
  if (columns() == 0) next_row();
}

bool CsvFile::next_row() {
  if (!rows_.next()) {
    file_.require(rows_.problem().empty(), "line ", line(), ": ", rows_.problem());
    return false;
  }
  file_.require(
      ++rows_read_ > 1 || !layout_.may_be_numbered, "line ", line(),
      " counts from 0, so it may be a header or data; set the option header to true or false");
  auto cells = rows_.cells();
  while (std::ssize(cells) > columns() && cells.back().empty())
    cells = cells.first(cells.size() - 1);
  file_.require(std::ssize(cells) == columns(), "line ", line(), ": it has ", cells.size(),
                " columns, and ", layout_.has_header ? "the header has " : "most rows have ",
                columns());
  return true;
}

double CsvFile::number(int64_t column, double largest) {
  const std::string_view cell = text(column);
  if (cell.empty()) refuse_cell(column, "is empty");
  if (layout_.decimal == Decimal::unknown) {
    layout_.decimal = mark_of(cell);
    // A point is in doubt only beside semicolons, which are there to make room for commas.
    const size_t mark = cell.find_first_of(layout_.delimiter == ';' ? ".," : ",");
    if (layout_.decimal == Decimal::unknown && mark != std::string_view::npos && is_number(cell)) {
      file_.refuse(
          "line ", line(), ": ", describe(column), " has ", in_quotes(cell),
          ", which may be thousands or a fraction; set the option decimal to point or comma");
    }
    if (cell.contains('.') && layout_.decimal == Decimal::unknown) layout_.decimal = Decimal::point;
  }
  const auto value = parse_number(cell, layout_.decimal);
  if (!value && is_number(cell))
    refuse_cell(column, "has ", in_quotes(cell), ", but other numbers have another decimal mark");
  if (!value) refuse_cell(column, "has ", in_quotes(cell), ", which is not a number");
  if (!(std::fabs(*value) <= largest))
    refuse_cell(column, "has ", in_quotes(cell), ", which is NaN, Inf or too large");
  return *value;
}

std::string CsvFile::describe(int64_t column) const {
  return sw::concat("column ", column,
                    names_.empty() ? "" : " (" + in_quotes(names_[column]) + ")");
}

Array read_csv(const std::filesystem::path& file, sw::DType dtype, const CsvOptions& options) {
  CsvFile csv(InputFile(file), options);
  Array array{dtype, {0, csv.columns()}, {}};
  for (; csv.next_row(); ++array.shape[0]) {
    for (int64_t i = 0; i < csv.columns(); ++i) {
      if (dtype == sw::DType::f32) {
        csv.append(array, static_cast<float>(csv.number(i, std::numeric_limits<float>::max())));
        continue;
      }
      const double value = csv.number(i, 0x1p53);
      if (value != std::floor(value))
        csv.refuse_cell(i, "has ", in_quotes(csv.text(i)), ", which is not a whole number");
      csv.append(array, static_cast<int64_t>(value));
    }
  }
  return array;
}

}  // namespace app
