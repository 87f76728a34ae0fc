// Typed options: one schema drives validation, `stepwell plugins` and the reference docs.
#pragma once

#include <fnmatch.h>
#include <stepwell/abi.h>

#include <algorithm>
#include <limits>
#include <stepwell/error.hpp>
#include <string>
#include <vector>

namespace stepwell {

// For example: Option::number("lr", "1e-3", "The learning rate.").at_least(0).live()
// The second argument is the default as YAML, kRequired or kOptional.
struct Option : sw_option {
  static constexpr const char* kRequired = nullptr;
  static constexpr const char* kOptional = "";
  using Text = const char*;

 private:
  static constexpr Option of(int32_t type, Text name, Text fallback, Text help) {
    constexpr double kAny = std::numeric_limits<double>::infinity();
    return {{sizeof(sw_option), name, help, fallback, type, SW_SCALAR, 0, -kAny, kAny, nullptr}};
  }
  template <class Edit>
  constexpr Option edited(Edit edit) const {
    Option copy = *this;
    edit(copy);
    return copy;
  }
  constexpr Option marked(uint32_t flag) const {
    return edited([=](Option& o) { o.flags |= flag; });
  }

 public:
  static constexpr Option flag(Text name, Text fallback, Text help) {
    return of(SW_BOOL, name, fallback, help);
  }
  static constexpr Option integer(Text name, Text fallback, Text help) {
    return of(SW_INTEGER, name, fallback, help);
  }
  static constexpr Option number(Text name, Text fallback, Text help) {
    return of(SW_NUMBER, name, fallback, help);
  }
  static constexpr Option string(Text name, Text fallback, Text help) {
    return of(SW_STRING, name, fallback, help);
  }
  static constexpr Option path(Text name, Text fallback, Text help) {
    return of(SW_PATH, name, fallback, help);
  }
  static constexpr Option choice(Text name, Text fallback, Text choices, Text help) {
    return of(SW_CHOICE, name, fallback, help).edited([=](Option& o) { o.choices = choices; });
  }

  constexpr Option list(int32_t items = SW_LIST) const {
    return edited([=](Option& o) { o.length = items; });
  }
  constexpr Option at_least(double bound) const {
    return edited([=](Option& o) { o.min = bound; });
  }
  constexpr Option at_most(double bound) const {
    return edited([=](Option& o) { o.max = bound; });
  }
  constexpr Option above(double bound) const { return at_least(bound).marked(SW_OPTION_ABOVE_MIN); }
  constexpr Option below(double bound) const { return at_most(bound).marked(SW_OPTION_BELOW_MAX); }
  constexpr Option live() const { return marked(SW_OPTION_LIVE); }
  constexpr Option zero_is_off() const { return marked(SW_OPTION_ZERO_IS_OFF); }
};

// A view of an option's validated value.
class Value {
 public:
  explicit Value(const sw_value& value) : value_(value) {}

  bool present() const { return value_.count > 0; }
  bool flag() const { return integer() != 0; }
  int64_t integer() const { return first(value_.integers); }
  double number() const { return first(value_.numbers); }
  std::string string() const { return first(value_.strings); }
  // For an enum whose values are in the order of the option's choices.
  template <class Enum>
  Enum choice() const {
    return static_cast<Enum>(integer());
  }

  std::vector<int64_t> integers() const { return all<int64_t>(value_.integers); }
  std::vector<double> numbers() const { return all<double>(value_.numbers); }
  std::vector<std::string> strings() const { return all<std::string>(value_.strings); }
  const double* on_device() const { return value_.on_device; }

 private:
  template <class Item>
  Item first(const Item* items) const {
    if (!present()) fail("an option that has no value was read");
    return *items;
  }
  template <class T, class Item>
  std::vector<T> all(const Item* items) const {
    return {items, items + value_.count};
  }

  sw_value value_;
};

// Shell-style patterns. A name also matches itself, whatever characters it has.
inline bool matches(const std::string& pattern, const char* name) {
  return pattern == name || fnmatch(pattern.c_str(), name, 0) == 0;
}

inline bool matches_any(const std::vector<std::string>& patterns, const char* name) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return matches(pattern, name); });
}

}  // namespace stepwell
