#pragma once

#include "config/option_values.hpp"

namespace stepwell::detail {

// What a Config holds.
class Document {
 public:
  struct HookDefault {
    std::string type_pattern, option, yaml;
  };

  Node root;
  Node sections;  // The caller's, as they were resolved.
  std::vector<HookDefault> hook_defaults;
  sw_communicators communicators = {sizeof(sw_communicators), nullptr, nullptr};

  // The top-level keys other than `hooks` and the caller's sections.
  static std::span<const Option> schema();
  OptionValues settings() const;
  // The entries of `hooks`. Each is a mapping with a scalar `type` and `name`.
  std::vector<Node> hooks() const;
  Defaults defaults_for(const std::string& hook_type) const;
};

}  // namespace stepwell::detail
