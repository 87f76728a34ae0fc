#pragma once

#include <stepwell/error.hpp>

namespace stepwell {

// Call it before parsing a user's JSON: a parser builds a tree many times the size of hostile text.
// `items` bounds the commas within each value at the top two levels. `what` begins the error.
inline void require_modest_json(std::string_view text, int levels, int64_t items,
                                std::string_view what) {
  int depth = 0;
  int64_t commas = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++i;
    } else if (c == '{' || c == '[') {
      require(++depth <= levels, what, " passes the limit of ", levels, " levels");
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (c == ':' && depth <= 2) {
      commas = 0;
    } else if (c == ',') {
      require(++commas <= items, what, " passes the limit of ", items, " items in a list");
    }
  }
}

}  // namespace stepwell
