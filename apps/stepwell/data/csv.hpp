#pragma once

#include "data/array.hpp"
#include "data/csv_layout.hpp"
#include "data/csv_rows.hpp"
#include "data/input_file.hpp"

namespace app {

// A table in a text file, a row at a time. Errors name the file, the line and the cause.
class CsvFile {
 public:
  CsvFile(InputFile file, const CsvOptions& options);

  int64_t columns() const { return layout_.columns; }
  const std::vector<std::string>& names() const { return names_; }  // Empty without a header.

  bool next_row();
  int64_t line() const { return rows_.line(); }
  std::string_view text(int64_t column) const { return rows_.cells()[column]; }
  double number(int64_t column, double largest);

  // Refuses a file that has run out of room.
  template <class T>
  void append(Array& array, T value) const {
    const size_t size = array.bytes.size();
    if (size == array.bytes.capacity()) file_.require_room(size);
    const auto bytes = sw::bit_cast<std::array<char, sizeof(T)>>(value);
    for (const char byte : bytes) array.bytes.push_back(byte);
  }

  template <class... Parts>
  [[noreturn]] void refuse_cell(int64_t column, const Parts&... parts) const {
    const bool may_be_header = names_.empty() && rows_read_ == 1 && !text(column).empty();
    file_.refuse(
        "line ", line(), ": ", describe(column), " ", parts...,
        may_be_header ? "; if this line names the columns, set the option header to true" : "");
  }

 private:
  static CsvLayout find_layout(InputFile& file, const CsvOptions& options);
  std::string describe(int64_t column) const;

  InputFile file_;
  CsvLayout layout_;
  CsvRows rows_;
  std::vector<std::string> names_;
  int64_t rows_read_ = 0;
};

// A file of numbers alone, as [rows, columns] of f32 or i64.
Array read_csv(const std::filesystem::path& file, sw::DType dtype, const CsvOptions& options);

// A user's text in quotes, cut short if it is long.
std::string in_quotes(std::string_view text);

}  // namespace app
