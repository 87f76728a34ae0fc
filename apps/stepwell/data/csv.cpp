#include "data/csv.hpp"

#include <csv.h>

#include <charconv>

#include "data/input_file.hpp"

namespace app {
namespace {

constexpr size_t kPieceBytes = 1 << 16;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Collects libcsv's cells. No exception may pass through it, so the first problem is kept instead.
struct Cells {
  Array array;
  int64_t line = 1, column = 0, empty_cells = 0;
  int last_end = 0;
  std::string problem = {};

  void add(std::string_view text) {
    ++column;
    if (text.empty()) return void(++empty_cells);
    if (text.starts_with('+')) text.remove_prefix(1);
    double value = NAN;
    const char* end = text.data() + text.size();
    const bool is_whole = array.dtype == sw::DType::i64;
    if (std::from_chars(text.data(), end, value).ptr != end ||
        !(std::fabs(value) <= (is_whole ? 0x1p53 : std::numeric_limits<float>::max())) ||
        (is_whole && value != std::floor(value))) {
      return complain("column ", column, " has '", text.substr(0, 40), "', not a ",
                      is_whole ? "whole" : "finite", " number",
                      array.shape[0] == 0 ? "; the file takes commas, and no header" : "");
    }
    is_whole ? append(static_cast<int64_t>(value)) : append(static_cast<float>(value));
  }

  void end_row(int end) {
    if (empty_cells < column) {
      if (empty_cells > 0) complain("a cell is empty");
      if (array.shape[0]++ == 0) array.shape[1] = column;
      if (column != array.shape[1])
        complain("it has ", column, " columns, and the first row has ", array.shape[1]);
    }
    line += end == '\n' && last_end == '\r' && column == 0 ? 0 : 1;
    last_end = end;
    column = empty_cells = 0;
  }

 private:
  template <class T>
  void append(T value) {
    const auto bytes = sw::bit_cast<std::array<char, sizeof(T)>>(value);
    array.bytes.insert(array.bytes.end(), bytes.begin(), bytes.end());
  }
  template <class... Parts>
  void complain(const Parts&... parts) {
    if (problem.empty()) problem = sw::concat("line ", line, ": ", parts...);
  }
};

}  // namespace

Array read_csv(const std::filesystem::path& file, sw::DType dtype) {
  InputFile input(file);
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> freed(&parser, csv_free);
  Cells cells{{dtype, {0, 0}, {}}};
  const auto on_cell = [](void* text, size_t size, void* self) {
    static_cast<Cells*>(self)->add({static_cast<const char*>(text), size});
  };
  const auto on_row = [](int end, void* self) { static_cast<Cells*>(self)->end_row(end); };

  std::string buffer(kPieceBytes, '\0');
  for (bool first = true; const size_t size = input.read(buffer); first = false) {
    std::string_view piece(buffer.data(), size);
    if (first && piece.starts_with(kByteOrderMark)) piece.remove_prefix(kByteOrderMark.size());
    csv_parse(&parser, piece.data(), piece.size(), on_cell, on_row, &cells);
    input.require(cells.problem.empty(), cells.problem);
    input.require(csv_get_buffer_size(&parser) <= kPieceBytes, "line ", cells.line,
                  ": a cell passes the limit of ", kPieceBytes, " bytes");
  }
  csv_fini(&parser, on_cell, on_row, &cells);
  input.require(cells.problem.empty(), cells.problem);
  return std::move(cells.array);
}

}  // namespace app
