#include "config/option_values.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <boost/algorithm/string.hpp>
#include <charconv>
#include <cmath>
#include <optional>

#include "support/suggest.hpp"

namespace stepwell::detail {
namespace {

using Entry = OptionValues::Entry;
using Given = std::map<std::string, const Node*>;

template <class T>
std::optional<T> parse_all(std::string text) {
  std::erase(text, '_');
  const char* begin = text.data() + (text.starts_with('+') ? 1 : 0);
  T value{};
  const auto parsed = std::from_chars(begin, text.data() + text.size(), value);
  return parsed.ec == std::errc{} && *parsed.ptr == '\0' ? std::optional(value) : std::nullopt;
}

// Always decimal, so 010 is ten; and 1e3 is a whole number too.
std::optional<int64_t> parse_integer(const std::string& text) {
  if (const auto exact = parse_all<int64_t>(text)) return exact;
  const auto number = parse_all<double>(text);
  if (!number || *number != std::floor(*number) || std::fabs(*number) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::vector<std::string> choices_of(const Option& option) {
  std::vector<std::string> choices;
  boost::split(choices, option.choices, [](char c) { return c == '|'; });
  return choices;
}

// Returns false if the node is not an item of the entry's option.
bool add_item(Entry& entry, const Node& node) {
  if (node.kind != Node::Kind::scalar) return false;
  std::string text = node.text;
  std::optional<int64_t> integer = 0;
  std::optional<double> number;
  if (entry.option.type == SW_BOOL) {
    bool flag = false;
    if (!YAML::convert<bool>::decode(YAML::Node(text), flag)) return false;
    integer = flag ? 1 : 0;
    text = flag ? "true" : "false";
  } else if (entry.option.type == SW_INTEGER) {
    integer = parse_integer(text);
    if (!integer) return false;
    text = std::to_string(*integer);
  } else if (entry.option.type == SW_NUMBER) {
    number = parse_all<double>(text);
    if (!number) return false;
    text = fmt::to_string(*number);
  } else if (entry.option.type == SW_CHOICE) {
    const auto choices = choices_of(entry.option);
    integer = std::ranges::find(choices, text) - choices.begin();
    if (*integer == std::ssize(choices)) return false;
  } else if (entry.option.type == SW_PATH) {
    if (text.empty()) return false;
    const char* home = std::getenv("HOME");
    if (text.starts_with("~/") && home != nullptr) text.replace(0, 1, home);
    text = (node.place.source->base / text).string();
  }
  entry.integers.push_back(*integer);
  entry.numbers.push_back(number.value_or(static_cast<double>(*integer)));
  entry.strings.push_back(text);
  return is_in_range(entry.option, entry.numbers.back());
}

std::string describe_found(const Option& option, const Node& node) {
  if (node.kind == Node::Kind::null) return "but it has no value";
  if (node.kind == Node::Kind::map) return "not a mapping";
  if (node.kind == Node::Kind::list) return concat("not a list of ", node.children.size());
  const std::string hint = option.type == SW_CHOICE ? suggest(node.text, choices_of(option)) : "";
  return concat("not '", node.text, "'", hint.ends_with('?') ? hint : "");
}

void read_value(Entry& entry, const Node& node, const std::string& owner) {
  const Option& option = entry.option;
  const auto reject = [&](const Node& found) {
    refuse(found.place, ": '", option.name, "' in ", owner, " must be ", describe_type(option),
           ", ", describe_found(option, found));
  };
  entry.place = node.place;
  // One item stands for a list of one.
  const bool listed = option.length != SW_SCALAR && node.kind == Node::Kind::list;
  const auto items = listed ? std::span(node.children) : std::span(&node, 1);
  if (option.length > 0 && std::ssize(items) != option.length) reject(node);
  for (const Node& item : items) {
    if (!add_item(entry, item)) reject(item);
  }
}

// Flattens nested mappings to dotted names, and refuses keys that the schema does not have.
void collect(std::span<const Option> schema, const Node& map, const std::string& prefix,
             const std::string& owner, Given& given) {
  std::vector<std::string> keys;
  for (const Option& option : schema) {
    const std::string_view name = option.name;
    if (!name.starts_with(prefix)) continue;
    const std::string key(
        name.substr(prefix.size(), name.find('.', prefix.size()) - prefix.size()));
    if (!std::ranges::contains(keys, key)) keys.push_back(key);
  }
  const auto is_option = [&](const std::string& name) {
    return std::ranges::any_of(schema, [&](const Option& o) { return o.name == name; });
  };
  for (const Node& child : map.children) {
    const std::string name = prefix + child.key;
    if (!std::ranges::contains(keys, child.key)) {
      refuse(child.place, ": unknown key '", name, "' in ", owner, suggest(child.key, keys));
    } else if (is_option(name)) {
      given[name] = &child;
    } else if (child.kind == Node::Kind::scalar && is_option(name + ".type")) {
      given[name + ".type"] = &child;
    } else {
      require(child.kind == Node::Kind::map, child.place, ": '", name, "' in ", owner,
              " must be a mapping");
      collect(schema, child, name + ".", owner, given);
    }
  }
}

}  // namespace

OptionValues::OptionValues(std::span<const Option> schema, const Node& given,
                           const std::string& owner, const Defaults& defaults) {
  require(given.kind == Node::Kind::map || given.kind == Node::Kind::null, given.place, ": ", owner,
          " must be a mapping of keys to values");
  Given nodes;
  collect(schema, given, "", owner, nodes);
  entries_.reserve(schema.size());
  for (const Option& option : schema) {
    Entry& entry = entries_.emplace_back(Entry{option, given.place, {}, {}, {}, {}, {}});
    const auto replaced = defaults.find(option.name);
    const char* fallback = replaced != defaults.end() ? replaced->second.c_str() : option.fallback;
    if (nodes.contains(option.name)) {
      read_value(entry, *nodes[option.name], owner);
    } else if (fallback == Option::kRequired) {
      refuse(given.place, ": ", owner, " needs '", option.name, "': ", option.help);
    } else if (*fallback != '\0') {
      read_value(entry, parse_yaml(fallback, {"the default", {}, false}), owner);
    }
    for (const std::string& text : entry.strings) entry.texts.push_back(text.c_str());
    entry.abi = {sizeof(sw_value),      std::ssize(entry.texts), entry.numbers.data(),
                 entry.integers.data(), entry.texts.data(),      nullptr};
  }
}

const Entry& OptionValues::entry(const std::string& name) const {
  for (const Entry& entry : entries_) {
    if (entry.option.name == name) return entry;
  }
  fail("the option '", name, "' is not in the schema");
}

void OptionValues::write_into(Node& map) const {
  for (const Entry& entry : entries_) {
    if (entry.option.length != SW_LIST && entry.strings.empty()) continue;
    Node list = Node::of(Node::Kind::list);
    for (const std::string& text : entry.strings)
      list.children.push_back(Node::of(Node::Kind::scalar, {}, text));
    std::vector<std::string> path;
    boost::split(path, entry.option.name, [](char c) { return c == '.'; });
    Node* parent = &map;
    for (const std::string& key : std::span(path).first(path.size() - 1)) {
      parent = parent->find(key) != nullptr ? parent->find(key) : &parent->put(key, {});
    }
    parent->put(path.back(), entry.option.length == SW_SCALAR ? list.children[0] : list);
  }
}

std::string describe_type(const Option& option) {
  constexpr std::array kNames = {"true or false", "a whole number", "a number", "",
                                 "text",          "a path"};
  std::string text = option.type == SW_CHOICE
                         ? fmt::format("one of {}", fmt::join(choices_of(option), ", "))
                         : kNames.at(option.type);
  if (std::isfinite(option.min)) {
    text += fmt::format(" {} {}", (option.flags & SW_OPTION_ABOVE_MIN) != 0 ? "above" : "from",
                        option.min);
  }
  if (std::isfinite(option.max)) {
    text += fmt::format(" {} {}", (option.flags & SW_OPTION_BELOW_MAX) != 0 ? "to below" : "up to",
                        option.max);
  }
  if (option.length == SW_SCALAR) return text;
  return option.length == SW_LIST ? "a list, each " + text
                                  : concat("a list of ", option.length, ", each ", text);
}

bool is_in_range(const Option& option, double value) {
  return std::isfinite(value) &&
         ((option.flags & SW_OPTION_ABOVE_MIN) != 0 ? value > option.min : value >= option.min) &&
         ((option.flags & SW_OPTION_BELOW_MAX) != 0 ? value < option.max : value <= option.max);
}

}  // namespace stepwell::detail
