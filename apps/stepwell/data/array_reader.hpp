#pragma once

#include "data/input_file.hpp"

namespace app {

// Unsigned integers of several bytes are read as signed ones that hold them.
sw::DType dtype_for_unsigned(int width);
// Does that in place. As stored, they are at the start of `elements`.
void widen(const InputFile& file, std::span<char> elements, int stored_width);

// An IDX or .npy file, gzipped or not, as a stream of elements. Its first bytes say which it is.
// Errors name the file.
class ArrayReader : InputFile {
 public:
  explicit ArrayReader(InputFile file);
  using InputFile::require_room;

  sw::DType dtype() const { return layout_.dtype(); }
  sw::Shape shape() const { return layout_.shape(); }
  int64_t count() const { return layout_.count(); }
  bool is_column_major() const { return column_major_; }
  bool is_text() const { return is_text_; }  // See Array.

  // In this machine's byte order.
  void read(std::span<char> elements);
  void expect_end();

 private:
  void read_bytes(std::span<char> bytes);
  uint32_t read_unsigned(size_t bytes, bool big_endian);
  void read_idx_header(uint8_t type, int rank);
  void read_npy_header();
  void set_layout(sw::DType dtype, const sw::Shape& shape);

  sw::Tensor layout_;
  bool big_endian_ = true, column_major_ = false, is_text_ = false;
  int unsigned_width_ = 0;
};

}  // namespace app
