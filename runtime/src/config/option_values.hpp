#pragma once

#include <map>
#include <span>
#include <stepwell/options.hpp>

#include "config/node.hpp"

namespace stepwell::detail {

// Defaults that replace a schema's: YAML by option name.
using Defaults = std::map<std::string, std::string>;

// A mapping, checked against a schema and with its defaults filled in.
class OptionValues {
 public:
  struct Entry {
    Option option;
    Place place;
    std::vector<double> numbers;
    std::vector<int64_t> integers;
    std::vector<std::string> strings;
    std::vector<const char*> texts;
    sw_value abi;
  };

  // `owner` names the mapping in errors.
  OptionValues(std::span<const Option> schema, const Node& given, const std::string& owner,
               const Defaults& defaults = {});
  OptionValues(OptionValues&&) = default;  // No copies: entries point into themselves.

  const Entry& entry(const std::string& name) const;
  Value operator[](const std::string& name) const { return Value(entry(name).abi); }
  std::span<Entry> entries() { return entries_; }
  // Adds every value to a mapping, in a form that reads back the same from any folder.
  void write_into(Node& map) const;

 private:
  std::vector<Entry> entries_;
};

// What an option takes, in words: "2 numbers, at least 0 and below 1".
std::string describe_type(const Option& option);
bool is_in_range(const Option& option, double value);

}  // namespace stepwell::detail
