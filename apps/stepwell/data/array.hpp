#pragma once

#include <filesystem>
#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

namespace app {

// Numbers in host memory, in row-major order.
struct Array {
  sw::DType dtype = sw::DType::u8;
  sw::Shape shape;
  std::vector<char> bytes;

  static Array zeros(sw::DType dtype, const sw::Shape& shape) {
    return {dtype, shape,
            std::vector<char>(sw::Tensor(nullptr, dtype, shape, sw::Memory::host).bytes())};
  }

  sw::Tensor tensor() const {
    return {const_cast<char*>(bytes.data()), dtype, shape, sw::Memory::host};
  }
  int64_t count() const { return std::ssize(bytes) / sw::width_of(dtype); }
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <class T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  Array converted(sw::DType to) &&;
};

template <std::signed_integral T>
sw::Tensor tensor_of(const std::vector<T>& values) {
  static_assert(sizeof(T) >= 4);
  return {const_cast<T*>(values.data()),
          sizeof(T) == 8 ? sw::DType::i64 : sw::DType::i32,
          {std::ssize(values)},
          sw::Memory::host};
}

// An IDX or .npy file, gzipped or not. Its first bytes say which.
Array read_array(const std::filesystem::path& file);

}  // namespace app
