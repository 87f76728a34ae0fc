// The safetensors format: a length, a JSON header, then each tensor's bytes in row-major order.
#pragma once

#include <stepwell/safetensors.hpp>

#include "support/file.hpp"

namespace stepwell::detail {

std::optional<std::string_view> safetensors_name(DType dtype);

struct SafetensorsHeader {
  Metadata metadata;
  std::vector<StoredTensor> tensors;  // In order, with offsets from the end of the header.
  std::string bytes;                  // As in the file, with the length in front.

  // Checks it against the size of the file.
  static SafetensorsHeader read(const File& file);

  // To write one: set `metadata`, add each tensor, then encode.
  void add(const std::string& name, const Tensor& tensor);
  void encode();
};

}  // namespace stepwell::detail
