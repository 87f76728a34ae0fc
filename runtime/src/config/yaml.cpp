// YAML text to Nodes and back. The tree is built from yaml-cpp's events, since its own tree hides
// repeated keys, shares aliases and has no limits.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>
#include <fstream>
#include <optional>
#include <unordered_map>

#include "config/node.hpp"

namespace stepwell::detail {
namespace {

constexpr size_t kMaxBytes = 1 << 20;
constexpr size_t kMaxDepth = 32;
// Once aliases are copied out.
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxTextBytes = 16 << 20;

struct Extent {
  size_t values = 0, bytes = 0, depth = 0;
};

Extent extent_of(const Node& node) {
  Extent total{1, node.text.size() + node.key.size(), 0};
  for (const Node& child : node.children) {
    const Extent inner = extent_of(child);
    total = {total.values + inner.values, total.bytes + inner.bytes,
             std::max(total.depth, inner.depth + 1)};
  }
  return total;
}

bool is_utf8(const std::string& text) {
  return boost::locale::conv::utf_to_utf<char>(text) == text;
}

std::string bytes_of(const std::string& tag, const std::string& text, const Place& place) {
  require(is_utf8(text), place, ": this is not UTF-8; save the config as UTF-8");
  if (tag != "tag:yaml.org,2002:binary") return text;
  const auto bytes = YAML::DecodeBase64(text);
  require(!bytes.empty(), place, ": !!binary needs a value in base64");
  return {bytes.begin(), bytes.end()};
}

class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  Node root;

  Place at(const YAML::Mark& mark) const { return {source_, mark.line + 1}; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override { anchors_.clear(); }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(charged(Node::of(Node::Kind::null, at(mark))), anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& written) override {
    const std::string text = bytes_of(tag, written, at(mark));
    require(!text.contains('\0'), at(mark), ": a value holds a zero byte");
    add(charged(Node::of(Node::Kind::scalar, at(mark), text)), anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    require(found != anchors_.end(), at(mark),
            ": this alias is inside what it refers to, so it "
            "would pass the limit of ",
            kMaxDepth, " levels");
    charge(found->second, at(mark));
    add(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({charged(Node::of(Node::Kind::list, at(mark))), anchor});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({charged(Node::of(Node::Kind::map, at(mark))), anchor});
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor;
    std::optional<Node> key = {};
    std::unordered_map<std::string, int> lines = {};  // Of the keys so far.
    std::vector<Node> merged = {};
  };

  void charge(const Node& node, const Place& place) {
    const Extent extent = extent_of(node);
    require(open_.size() + extent.depth <= kMaxDepth, place, ": nested deeper than the limit of ",
            kMaxDepth, " levels");
    values_ += extent.values;
    bytes_ += extent.bytes;
    require(values_ <= kMaxValues && bytes_ <= kMaxTextBytes, place,
            ": with its aliases written out, this passes the limit of ", kMaxValues, " values or ",
            kMaxTextBytes >> 20, " MiB");
  }
  Node charged(Node node) {
    charge(node, node.place);
    return node;
  }

  void add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = charged(node);
    if (open_.empty()) {
      if (node.kind == Node::Kind::null) return;
      require(root.kind == Node::Kind::null, node.place,
              ": a second document begins here; a config has one");
      root = std::move(node);
    } else if (open_.back().node.kind == Node::Kind::list) {
      open_.back().node.children.push_back(std::move(node));
    } else {
      add_to_map(open_.back(), std::move(node));
    }
  }

  static void add_to_map(Open& map, Node node) {
    if (!map.key) {
      require(node.kind == Node::Kind::scalar, node.place, ": a key must be a plain word");
      const auto [first, is_new] = map.lines.emplace(node.text, node.place.line);
      require(is_new, node.place, ": '", node.text, "' is given twice, on lines ", first->second,
              " and ", node.place.line);
      map.key = std::move(node);
      return;
    }
    const Node key = *std::exchange(map.key, std::nullopt);
    node.key = key.text;
    node.place = key.place;
    if (key.text != "<<") return map.node.children.push_back(std::move(node));
    for (const Node& base : node.kind == Node::Kind::list ? node.children : std::vector{node}) {
      require(base.kind == Node::Kind::map, key.place, ": '<<' merges only mappings");
      map.merged.append_range(base.children);
    }
  }

  void close() {
    Open closed = std::move(open_.back());
    open_.pop_back();
    for (Node& inherited : closed.merged) {
      if (closed.lines.emplace(inherited.key, 0).second)
        closed.node.children.push_back(std::move(inherited));
    }
    add(std::move(closed.node), closed.anchor);
  }

  std::shared_ptr<const Source> source_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, Node> anchors_;
  size_t values_ = 0, bytes_ = 0;
};

const char* invisible_cause(const std::string& text) {
  if (text.contains("\n\t")) return "; the file indents with a tab, where YAML needs spaces";
  if (text.contains("\u00a0"))
    return "; the file has a non-breaking space, where YAML needs a plain one";
  return text.starts_with("```") ? "; remove the Markdown fence" : "";
}

// Left alone, yaml-cpp writes a carriage return as it is, and replaces bytes that are not UTF-8,
// which a folder's name can bring into a path.
void emit(YAML::Emitter& out, const std::string& text) {
  if (!is_utf8(text)) {
    out << YAML::Binary(reinterpret_cast<const unsigned char*>(text.data()), text.size());
  } else {
    printable(text) == text ? out << text : out << YAML::DoubleQuoted << text;
  }
}

void emit(YAML::Emitter& out, const Node& node) {
  if (node.kind == Node::Kind::map) {
    out << YAML::BeginMap;
    for (const Node& child : node.children) {
      emit(out << YAML::Key, child.key);
      emit(out << YAML::Value, child);
    }
    out << YAML::EndMap;
  } else if (node.kind == Node::Kind::list) {
    if (extent_of(node).depth <= 1) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Node& child : node.children) emit(out, child);
    out << YAML::EndSeq;
  } else {
    node.kind == Node::Kind::scalar ? emit(out, node.text) : void(out << YAML::Null);
  }
}

}  // namespace

Node parse_yaml(const std::string& text, Source source) {
  require(text.size() <= kMaxBytes, source.name, ": larger than the limit of ", kMaxBytes >> 20,
          " MiB");
  const auto shared = std::make_shared<const Source>(std::move(source));
  TreeBuilder builder(shared);
  builder.root.place = {shared, 1};
  // YAML ends a line at a lone carriage return too; yaml-cpp would read on, inside a comment. Text
  // with zero bytes is UTF-16, which it decodes itself.
  std::istringstream stream(
      !text.contains('\0')
          ? boost::replace_all_copy(boost::replace_all_copy(text, "\r\n", "\n"), "\r", "\n")
          : text);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    refuse(builder.at(error.mark), ": not valid YAML: ", error.msg, invisible_cause(text));
  }
  return std::move(builder.root);
}

Node read_yaml(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(kMaxBytes + 1, '\0');
  stream.read(text.data(), static_cast<std::streamsize>(text.size()));
  require(stream.is_open() && !stream.bad(), "cannot read the config ", file.string(), ": ",
          std::strerror(errno), "; check the path");
  text.resize(stream.gcount());
  return parse_yaml(text, {file.string(), std::filesystem::absolute(file).parent_path(), true});
}

std::string emit_yaml(const Node& node) {
  YAML::Emitter out;
  emit(out, node);
  return std::string(out.c_str()) + "\n";
}

}  // namespace stepwell::detail
