#pragma once

#include "data/input_file.hpp"

namespace app {

// Numbers in host memory, in row-major order.
struct Array {
  sw::DType dtype = sw::DType::u8;
  sw::Shape shape;
  std::vector<char> bytes;
  bool is_text = false;  // Its last axis has the bytes (u8) or code points (i32) of each word.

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
  template <class T>
  std::span<const T> row(int64_t index) const {
    return values<T>().subspan(index * shape[1], shape[1]);
  }
  Array converted(sw::DType to) &&;
  Array picked(int axis, const std::vector<int64_t>& positions) const;
};

template <std::signed_integral T>
sw::Tensor tensor_of(const std::vector<T>& values) {
  static_assert(sizeof(T) >= 4);
  return {const_cast<T*>(values.data()),
          sizeof(T) == 8 ? sw::DType::i64 : sw::DType::i32,
          {std::ssize(values)},
          sw::Memory::host};
}

Array read_array(InputFile file);  // IDX or .npy.
// From a safetensors file. The name counts only if it has several.
Array read_tensor(const InputFile& file, const std::string& name);

}  // namespace app
