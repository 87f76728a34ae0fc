#include <boost/algorithm/string.hpp>
#include <cstring>
#include <stepwell/config.hpp>

#include "config/document.hpp"
#include "support/suggest.hpp"

namespace stepwell {
namespace detail {
namespace {

constexpr std::array kSettings = {
    Option::string("device", "auto", "auto, cpu, cuda or cuda:N."),
    Option::integer("seed", "0", "Keys every random number.").at_least(0),
    Option::integer("threads", "0", "CPU threads; 0 leaves it to OpenMP.")
        .at_least(0)
        .at_most(1024),
    Option::path("plugins", "[]", "More plugin files, or folders of them.").list(),
    Option::string("prefer", "[]",
                   "Names or absolute paths of the plugins that win when two register one thing.")
        .list(),
    Option::string("frozen", "[]", "Patterns for parameters that no optimizer updates.").list(),
    Option::flag("prefetch", "false", "Draw and gather the next batch while this step computes."),
    Option::string("tables.gpu_memory", "auto",
                   "What each GPU may hold of a unified table, such as 4GiB."),
    Option::integer("tables.peers", "[]", "Other GPUs that share the hot rows.")
        .list()
        .at_least(0)
        .at_most(1024),
    Option::integer("history_steps", "32", "Steps that the flight recorder keeps.")
        .at_least(1)
        .at_most(4096),
    Option::integer("ring_records", "32768", "Records that can wait for the host.")
        .at_least(16)
        .at_most(1 << 22),
};
constexpr std::array kAppSections = {"data", "model", "train"};

// `- sampler` is short for `- {type: sampler}`.
void expand_hook(Node& hook) {
  if (hook.kind != Node::Kind::scalar) return;
  Node map = Node::of(Node::Kind::map, hook.place);
  map.put("type", hook);
  hook = std::move(map);
}

std::string hook_name(const Node& hook) {
  const Node* name = hook.find("name") != nullptr ? hook.find("name") : hook.find("type");
  return name != nullptr ? name->text : hook.text;
}

// The child that one part of a dotted key means. A mapping gets it if it has none.
Node& descend(Node& node, const std::string& part, const Place& place) {
  if (node.kind == Node::Kind::list) {
    std::vector<std::string> names;
    for (Node& item : node.children) {
      if (node.key == "hooks") expand_hook(item);
      const std::string position = std::to_string(names.size());
      names.push_back(item.kind == Node::Kind::map ? hook_name(item) : position);
      if (part == names.back() || part == position) return item;
    }
    refuse(place, ": '", node.key, "' has no '", part, "'", suggest(part, names));
  }
  if (node.kind == Node::Kind::scalar) {  // As in `schedule: cosine`.
    const Node type = node;
    node.put("type", type);
  }
  Node* child = node.find(part);
  return child != nullptr ? *child : node.put(part, Node::of(Node::Kind::null, place));
}

std::unique_ptr<Document> make_document(Node root) {
  require(root.kind == Node::Kind::map || root.kind == Node::Kind::null, root.place,
          ": a config must be a mapping of keys to values");
  return std::make_unique<Document>(Document{std::move(root), {}, {}});
}

}  // namespace

std::span<const Option> Document::schema() { return kSettings; }

OptionValues Document::settings() const {
  std::vector<std::string> known = {"hooks"};
  known.append_range(kAppSections);
  for (const Node& section : sections.children) known.push_back(section.key);
  Node own = root;
  std::erase_if(own.children,
                [&](const Node& child) { return std::ranges::contains(known, child.key); });
  for (const Option& option : kSettings)
    known.emplace_back(option.name, std::strcspn(option.name, "."));
  for (const Node& child : own.children) {
    if (std::ranges::contains(known, child.key)) continue;
    refuse(child.place, ": unknown key '", child.key, "'", suggest(child.key, known));
  }
  return {kSettings, own, "the config"};
}

std::vector<Node> Document::hooks() const {
  const Node* list = root.find("hooks");
  if (list == nullptr) return {};
  require(list->kind == Node::Kind::list, list->place,
          ": 'hooks' must be a list, such as [{type: adamw}]");
  std::vector<Node> hooks = list->children;
  for (Node& hook : hooks) {
    expand_hook(hook);
    const Node* type = hook.find("type");
    require(type != nullptr && type->kind == Node::Kind::scalar, hook.place,
            ": a hook needs a 'type', as in {type: adamw}");
    if (hook.find("name") == nullptr) hook.put("name", *type);
    require(!hook_name(hook).empty(), hook.place, ": a hook's 'name' must be a word");
  }
  return hooks;
}

Defaults Document::defaults_for(const std::string& hook_type) const {
  Defaults defaults;
  for (const HookDefault& entry : hook_defaults) {
    if (matches(entry.type_pattern, hook_type.c_str())) defaults[entry.option] = entry.yaml;
  }
  return defaults;
}

}  // namespace detail

using detail::Node;

Config::Config(std::unique_ptr<detail::Document> document) : document_(std::move(document)) {}
Config::Config(const Config& other)
    : Config(std::make_unique<detail::Document>(*other.document_)) {}
Config::~Config() = default;

Config& Config::operator=(const Config& other) {
  if (this != &other) *document_ = *other.document_;
  return *this;
}

Config Config::from_file(const std::filesystem::path& file) {
  return Config(detail::make_document(detail::read_yaml(file)));
}

Config Config::from_string(const std::string& yaml) {
  return Config(detail::make_document(
      detail::parse_yaml(yaml, {"config", std::filesystem::current_path(), true})));
}

void Config::set(const std::string& key, const std::string& yaml) {
  constexpr size_t kMaxParts = 16;
  Node value =
      detail::parse_yaml(yaml, {concat("--set ", key), std::filesystem::current_path(), false});
  std::vector<std::string> parts;
  boost::split(parts, key, [](char c) { return c == '.'; });
  require(parts.size() <= kMaxParts, value.place, ": a key has at most ", kMaxParts, " parts");
  Node root = document_->root;
  Node* node = &root;
  for (const std::string& part : parts) node = &detail::descend(*node, part, value.place);
  value.key = node->key;
  *node = std::move(value);
  document_->root = std::move(root);
}

void Config::set_default(const std::string& hook_pattern, const std::string& option,
                         const std::string& yaml) {
  document_->hook_defaults.push_back({hook_pattern, option, yaml});
}

void Config::set_communicator(const void* mpi_comm, void* nccl_comm) {
  document_->communicators = {sizeof(sw_communicators), mpi_comm, nccl_comm};
}

Section Config::section(const std::string& name, std::span<const Option> schema) {
  const Node* given = document_->root.find(name);
  // A misspelt section is a better thing to report than the keys that are then missing.
  if (given == nullptr) {
    document_->sections.put(name, {});
    for (const Node& child : document_->root.children) {
      const std::string hint = detail::suggest(child.key, {name});
      require(!hint.ends_with('?') || document_->sections.find(child.key) != nullptr, child.place,
              ": unknown key '", child.key, "'", hint);
    }
  }
  Section section;
  section.values_ = std::make_shared<detail::OptionValues>(
      schema, given != nullptr ? *given : Node::of(Node::Kind::null, document_->root.place),
      concat("the section '", name, "'"));
  section.values_->write_into(document_->sections.put(name, {}));
  return section;
}

Value Section::operator[](const std::string& option) const { return (*values_)[option]; }

}  // namespace stepwell
