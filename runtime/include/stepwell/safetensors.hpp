#pragma once

#include <stepwell/stepwell.hpp>

namespace stepwell {

// A tensor in a safetensors file. Its bytes are little-endian, and in row-major order.
struct SW_API StoredTensor {
  std::string name;
  std::string dtype_name;      // As the file has it.
  std::optional<DType> dtype;  // Empty for one that Stepwell does not have.
  Shape shape;
  uint64_t begin, end;  // In the file.

  std::string describe() const;
};

// Reads only the header, and checks it against the size of the file.
SW_API std::vector<StoredTensor> list_safetensors(const std::filesystem::path& file);
SW_API Metadata read_metadata(const std::filesystem::path& file);

}  // namespace stepwell
