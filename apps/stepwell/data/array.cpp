#include "data/array.hpp"

#include <fstream>
#include <stepwell/safetensors.hpp>

#include "data/array_reader.hpp"

namespace app {
namespace {

// Reversing the axes of what was stored gives row-major order. Tiles keep both sides in the cache.
Array from_column_major(const Array& stored) {
  constexpr int64_t kTile = 64;
  Array array = Array::zeros(stored.dtype, stored.shape);
  const sw::Tensor to = array.tensor();
  const int width = sw::width_of(array.dtype);
  const int64_t rows = to.size(0);
  const int64_t columns = to.count(1);
  std::vector<int64_t> places(columns);  // Of each stored column within a row.
  for (int64_t column = 0; column < columns; ++column) {
    int64_t rest = column;
    for (int axis = 1; axis < to.rank(); rest /= to.size(axis++))
      places[column] += rest % to.size(axis) * to.stride(axis);
  }
  for (int64_t first = 0; first < rows; first += kTile) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(rows, first + kTile); ++row) {
        std::copy_n(&stored.bytes[(column * rows + row) * width], width,
                    &array.bytes[(row * columns + places[column]) * width]);
      }
    }
  }
  return array;
}

}  // namespace

Array Array::converted(sw::DType to) && {
  if (to == dtype) return std::move(*this);
  Array result = zeros(to, shape);
  sw::convert_array(bytes.data(), dtype, result.bytes.data(), to, count());
  return result;
}

Array Array::picked(int axis, const std::vector<int64_t>& positions) const {
  sw::Shape sizes = shape;
  sizes[axis] = std::ssize(positions);
  Array result = zeros(dtype, sizes);
  const int64_t run = tensor().count(axis + 1) * sw::width_of(dtype);
  auto to = result.bytes.begin();
  for (auto from = bytes.begin(); from != bytes.end(); from += shape[axis] * run) {
    for (const int64_t position : positions) to = std::copy_n(from + position * run, run, to);
  }
  return result;
}

Array read_array(InputFile file) {
  constexpr size_t kPieceBytes = 1 << 20;
  std::error_code is_a_pipe;
  const size_t file_bytes = std::filesystem::file_size(file.name(), is_a_pipe);
  ArrayReader reader(std::move(file));
  Array array{reader.dtype(), reader.shape(), {}, reader.is_text()};
  const size_t bytes = reader.count() * sw::width_of(array.dtype);
  reader.require_room(bytes);
  // It grows with what arrives, so a header that lies about the size allocates next to nothing.
  array.bytes.reserve(is_a_pipe ? 0 : std::min(bytes, 4 * file_bytes));
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    array.bytes.resize(std::min(bytes, done + kPieceBytes));
    reader.read(std::span(array.bytes).subspan(done));
  }
  reader.expect_end();
  const bool turned = reader.is_column_major() && array.shape.size() > 1 && bytes > 0;
  return turned ? from_column_major(array) : std::move(array);
}

Array read_tensor(const InputFile& file, const std::string& name) {
  const auto all = sw::list_safetensors(file.name());
  const auto found =
      all.size() == 1 ? all.begin() : std::ranges::find(all, name, &sw::StoredTensor::name);
  file.require(found != all.end(), "it has no tensor '", name, "'");
  static const std::map<std::string, int> kUnsignedWidths = {{"U16", 2}, {"U32", 4}, {"U64", 8}};
  file.require(found->dtype || kUnsignedWidths.contains(found->dtype_name), "'", found->name,
               "' is ", found->describe(), ", a dtype that Stepwell does not have");
  const int width =
      found->dtype ? sw::width_of(*found->dtype) : kUnsignedWidths.at(found->dtype_name);
  const sw::Tensor layout(nullptr, found->dtype.value_or(dtype_for_unsigned(width)), found->shape,
                          sw::Memory::host);
  const auto stored_bytes = static_cast<int64_t>(found->end - found->begin);
  file.require(layout.count() * width == stored_bytes, "the size of '", found->name,
               "' does not fit its shape");
  file.require_room(layout.bytes());
  Array array = Array::zeros(layout.dtype(), found->shape);
  std::ifstream stream(file.name(), std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(found->begin));
  file.require(stream.read(array.bytes.data(), stored_bytes).good(), "it is truncated");
  if (!found->dtype) widen(file, array.bytes, width);
  return array;
}

}  // namespace app
