// Numbers as people write them: 1234.5, 1234,5, 1,234.5 or 1.234,5.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace app {

enum class Decimal { unknown, point, comma };

inline Decimal decimal_named(std::string_view name) {
  return name == "comma" ? Decimal::comma : Decimal::point;
}

// The other mark may group thousands. NaN and Inf are numbers here.
std::optional<double> parse_number(std::string_view text, Decimal mark);

std::optional<int64_t> parse_integer(std::string_view text);  // Plain digits only.

// The mark that `text` shows, if it is a number with only that one.
Decimal mark_of(std::string_view text);

inline bool is_number(std::string_view text) {
  return parse_number(text, Decimal::point) || parse_number(text, Decimal::comma);
}

}  // namespace app
