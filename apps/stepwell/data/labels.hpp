#pragma once

#include <unordered_map>

#include "data/array.hpp"

namespace app {

// The label of each row of a file: a whole number or a word, as text.
class Labels {
 public:
  static constexpr int32_t kAbsent = -1;

  Labels() = default;
  // `unit` is what places count: "line" or "row".
  Labels(std::string file, const char* unit) : file_(std::move(file)), unit_(unit) {}
  static Labels of(Array array, const std::string& file);

  void add(std::string_view text, int64_t place);
  void add_absent() { of_rows_.push_back(kAbsent); }

  const std::string& file() const { return file_; }
  int64_t rows() const { return std::ssize(of_rows_); }
  // A word in the first row that no other row has, as the name of the column would be.
  std::optional<std::string> lone_first_word() const;
  void drop_first_row();

  // Refuses two words that may be one, typed in two ways.
  void require_unlike() const;
  // Whole numbers come first and in their order, then words.
  std::vector<std::string> classes() const;
  // Each row's position in `classes`, which must have it.
  std::vector<int32_t> numbered(const std::vector<std::string>& classes) const;

 private:
  struct Distinct {
    std::string name;
    int64_t first_place, rows;
  };

  std::string name_of(std::string_view text, int64_t place) const;

  std::string file_;
  const char* unit_ = "";
  std::unordered_map<std::string, int32_t> by_text_;
  std::vector<Distinct> distinct_;  // By text: "1" and "1.0" are two with one name.
  std::vector<int32_t> of_rows_;
};

// Without what people type in several ways: case, spaces or underscores, and a final period.
std::string folded(std::string text);

// Refuses text that is not UTF-8, or that has control characters. `what` begins the error.
void require_plain_text(std::string_view text, const std::string& what);

}  // namespace app
