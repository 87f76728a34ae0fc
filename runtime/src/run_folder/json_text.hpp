// Pieces of JSON, for rows that are written too often to build a tree for each.
#pragma once

#include <string>

namespace stepwell::detail {

std::string quoted(std::string_view text);
std::string valid_utf8(std::string_view text);
std::string number_or_null(double value);

}  // namespace stepwell::detail
