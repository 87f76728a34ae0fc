#include "run_folder/json_text.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <stepwell/run_folder.hpp>

namespace stepwell {
namespace detail {
namespace {

bool is_plain(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

}  // namespace

std::string quoted(std::string_view text) {
  if (is_plain(text)) return fmt::format("\"{}\"", text);
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string valid_utf8(std::string_view text) {
  return is_plain(text) ? std::string(text)
                        : nlohmann::json::parse(quoted(text)).get<std::string>();
}

// An f32 gets its own shortest form, not the long one of the double that it became.
std::string number_or_null(double value) {
  if (!std::isfinite(value)) return "null";
  const auto narrow = static_cast<float>(value);
  return narrow == value ? fmt::to_string(narrow) : fmt::to_string(value);
}

}  // namespace detail

std::string to_json(const TensorRecord& tensor) {
  const Statistics& found = tensor.statistics;
  const auto finite = [&](double value) {
    return detail::number_or_null(found.finite() > 0 ? value : NAN);
  };
  return fmt::format(
      R"({{"name":{},"dtype":"{}","numel":{},"nan":{},"inf":{},"zero":{},"min":{},"max":{},"mean":{},"norm":{}}})",
      detail::quoted(tensor.name), name_of(tensor.dtype), found.count, found.nans, found.infs,
      found.zeros, finite(found.min), finite(found.max), finite(found.mean()),
      finite(found.norm()));
}

}  // namespace stepwell
