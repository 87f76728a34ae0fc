#pragma once

#include <filesystem>
#include <memory>
#include <stepwell/error.hpp>
#include <utility>
#include <vector>

namespace stepwell::detail {

struct Source {
  std::string name;            // A file's, or what else the text was.
  std::filesystem::path base;  // What its relative paths start from.
  bool has_lines;
};

struct Place {
  std::shared_ptr<const Source> source;
  int line = 0;

  friend std::ostream& operator<<(std::ostream& out, const Place& place) {
    if (!place.source) return out << "defaults";
    out << place.source->name;
    return place.source->has_lines ? out << ":" << place.line : out;
  }
};

// A YAML value that knows where it was written. Aliases and merge keys are already copied out,
// so changing one node changes no other.
struct Node {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string text;
  Place place;
  std::string key;  // In its parent, if that is a map.
  std::vector<Node> children;

  static Node of(Kind kind, Place place = {}, std::string text = {}) {
    return {kind, std::move(text), std::move(place), {}, {}};
  }

  template <class Self>
  Self* find(this Self& self, std::string_view wanted) {
    for (Self& child : self.children) {
      if (self.kind == Kind::map && child.key == wanted) return &child;
    }
    return nullptr;
  }

  // Replaces or adds the child with this key.
  Node& put(const std::string& new_key, Node child) {
    kind = Kind::map;
    child.key = new_key;
    Node* old = find(new_key);
    return old != nullptr ? *old = std::move(child) : children.emplace_back(std::move(child));
  }
};

Node parse_yaml(const std::string& text, Source source);
Node read_yaml(const std::filesystem::path& file);
std::string emit_yaml(const Node& node);

}  // namespace stepwell::detail
