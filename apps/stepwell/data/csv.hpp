#pragma once

#include "data/array.hpp"

namespace app {

// A comma-separated file of finite numbers with no header, gzipped or not, as [rows, columns] of
// f32 or i64. Errors name the file, the line and the cause.
Array read_csv(const std::filesystem::path& file, sw::DType dtype);

}  // namespace app
