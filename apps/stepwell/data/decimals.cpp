#include "data/decimals.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

namespace app {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kUnicodeMinus = "\xe2\x88\x92";

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size() || text.empty()) return std::nullopt;
  if (error != std::errc::result_out_of_range) return value;
  const size_t exponent = text.find_first_of("eE");
  return exponent != std::string_view::npos && text[exponent + 1] == '-' ? 0 : INFINITY;
}

// Takes "1,234,567" off the front as digits, if that is what it begins with.
std::string take_groups(std::string_view& text, char separator) {
  const auto digits_from = [&](size_t at) {
    return std::min(text.find_first_not_of(kDigits, at), text.size()) - at;
  };
  size_t at = digits_from(0);
  if (at == 0 || at > 3 || text[0] == '0') return {};
  std::string digits(text.substr(0, at));
  for (; at < text.size() && text[at] == separator && digits_from(at + 1) == 3; at += 4)
    digits += text.substr(at + 1, 3);
  text.remove_prefix(at);
  return digits;
}

}  // namespace

std::optional<double> parse_number(std::string_view text, Decimal mark) {
  const bool is_comma = mark == Decimal::comma;
  if (!is_comma || !text.contains('.')) {
    if (const auto value = parse_plain(text)) return value;
  }
  std::string plain;
  for (const std::string_view sign : {{"+"}, {"-"}, kUnicodeMinus}) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    plain = sign == "+" ? "" : "-";
    break;
  }
  const char separator = is_comma ? '.' : ',';
  plain += take_groups(text, separator);
  if (text.starts_with('-') || text.contains(separator)) return std::nullopt;
  plain += text;
  std::ranges::replace(plain, ',', '.');
  return parse_plain(plain);
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

Decimal mark_of(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return Decimal::unknown;
  const bool with_point = parse_number(text, Decimal::point).has_value();
  if (with_point == parse_number(text, Decimal::comma).has_value()) return Decimal::unknown;
  return with_point ? Decimal::point : Decimal::comma;
}

}  // namespace app
