#include "data/array.hpp"

#include "data/array_reader.hpp"

namespace app {
namespace {

Array from_column_major(const Array& stored) {
  Array array = stored;
  const int width = sw::width_of(array.dtype);
  const sw::Tensor rows = array.tensor();
  for (int64_t from = 0; from < stored.count(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < rows.rank(); rest /= rows.size(axis++))
      to += rest % rows.size(axis) * rows.stride(axis);
    std::copy_n(&stored.bytes[from * width], width, &array.bytes[to * width]);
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

Array read_array(const std::filesystem::path& file) {
  constexpr size_t kPieceBytes = 16 << 20;
  ArrayReader reader(file);
  Array array{reader.dtype(), reader.shape(), {}};
  const size_t bytes = reader.count() * sw::width_of(array.dtype);
  // It grows with what arrives, so a header that lies about the size allocates nothing.
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    array.bytes.resize(std::min(bytes, done + kPieceBytes));
    reader.read(std::span(array.bytes).subspan(done));
  }
  reader.expect_end();
  return reader.is_column_major() ? from_column_major(array) : std::move(array);
}

}  // namespace app
