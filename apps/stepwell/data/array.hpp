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

  int64_t count() const { return std::ssize(bytes) / sw::width_of(dtype); }
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  Array converted(sw::DType to) &&;
};

// An IDX or .npy file, gzipped or not. Its first bytes say which.
Array read_array(const std::filesystem::path& file);

}  // namespace app
