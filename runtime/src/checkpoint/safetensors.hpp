// The safetensors format: a length, a JSON header, then each tensor's bytes in row-major order.
#pragma once

#include <stepwell/stepwell.hpp>

#include "support/file.hpp"

namespace stepwell::detail {

std::optional<std::string_view> safetensors_name(DType dtype);

struct StoredTensor {
  std::string name;
  std::string dtype_name;
  std::optional<DType> dtype;  // Empty for one that Stepwell does not have.
  Shape shape;
  uint64_t begin, end;  // From the end of the header.

  std::string describe() const;
};

struct SafetensorsHeader {
  Metadata metadata;
  std::vector<StoredTensor> tensors;  // In the order of their bytes.
  std::string bytes;                  // As in the file, with the length in front.

  // Checks it against the size of the file.
  static SafetensorsHeader read(const File& file);

  // To write one: set `metadata`, add each tensor, then encode.
  void add(const std::string& name, const Tensor& tensor);
  void encode();
};

}  // namespace stepwell::detail
