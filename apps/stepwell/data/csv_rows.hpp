#pragma once

#include <csv.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace app {

// Splits text into rows of trimmed cells, with libcsv. Blank rows are left out.
class CsvRows {
 public:
  using Source = std::function<size_t(std::span<char>)>;  // Fills it, except at the end.

  CsvRows(Source source, char delimiter);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows() { csv_free(&parser_); }

  bool next();  // False at the end, or at a problem.
  std::span<const std::string_view> cells() const { return cells_; }
  int64_t line() const { return line_; }  // Where the row or the problem begins.
  const std::string& problem() const { return problem_; }

 private:
  struct Row {
    size_t end_cell;
    int64_t line;
  };

  void parse_more();
  void add_cell(std::string_view text);
  void end_row(int terminator);

  Source source_;
  csv_parser parser_{};
  std::string piece_;
  bool started_ = false, ended_ = false;

  // What libcsv has found since the last piece: no exception may pass through it.
  std::string text_;
  std::vector<size_t> cell_ends_;
  std::vector<Row> rows_;
  size_t next_row_ = 0;
  int64_t open_line_ = 1, lines_within_ = 0;
  int last_terminator_ = 0;

  std::vector<std::string_view> cells_;
  int64_t line_ = 0;
  std::string problem_;
};

}  // namespace app
