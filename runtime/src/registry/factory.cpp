#include "registry/factory.hpp"

#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>
#include <stepwell/config.hpp>

#include "config/document.hpp"
#include "registry/loader.hpp"
#include "support/suggest.hpp"

namespace stepwell::detail {
namespace {

using Json = nlohmann::ordered_json;

const char* name_of(DeviceKind device) { return device == DeviceKind::cuda ? "cuda" : "cpu"; }

// YAML that a required option accepts.
std::string example_of(const Option& option) {
  std::string item = option.type == SW_BOOL ? "true"
                     : option.type == SW_CHOICE
                         ? std::string(option.choices, std::strcspn(option.choices, "|"))
                         : "text";
  for (const double number : {option.max, option.min, (option.min + option.max) / 2, 3.0, 0.5}) {
    const bool fits =
        option.type == SW_NUMBER || (option.type == SW_INTEGER && number == std::floor(number));
    if (fits && is_in_range(option, number)) item = fmt::to_string(number);
  }
  return option.length > 1 ? fmt::format("[{}]", fmt::join(std::vector(option.length, item), ", "))
                           : item;
}

Json describe(std::span<const Option> schema) {
  Json options = Json::array();
  for (const Option& option : schema) {
    const bool required = option.fallback == Option::kRequired;
    options.push_back({{"name", option.name},
                       {"type", describe_type(option)},
                       {"required", required},
                       {"default", required ? "" : option.fallback},
                       {"live", (option.flags & SW_OPTION_LIVE) != 0},
                       {"help", option.help}});
    if (required) options.back()["example"] = example_of(option);
  }
  return options;
}

Json describe(const sw_schema& schema, const sw_plugin& plugin) {
  return {{"name", schema.name},
          {"plugin", plugin.name},
          {"help", schema.help},
          {"capture_safe", (schema.traits & SW_CAPTURE_SAFE) != 0},
          {"options", describe(options_of(schema))}};
}

}  // namespace

std::vector<Option> options_of(const sw_schema& schema) {
  std::vector<Option> options(schema.option_count);
  const auto* bytes = reinterpret_cast<const char*>(schema.options);
  for (Option& option : options) {
    std::memcpy(&option, bytes, std::min(schema.options->size, sizeof option));
    bytes += schema.options->size;
  }
  return options;
}

Factory::Factory(const sw_host& host, const std::vector<std::string>& extra,
                 std::vector<std::string> preferred)
    : preferred_(std::move(preferred)) {
  auto files = standard_plugin_files();
  for (const std::string& path : extra) files.append_range(plugin_files(path));
  std::vector<std::pair<const sw_plugin*, std::filesystem::path>> plugins;
  std::vector<std::string> names;
  for (const auto& file : files) {
    plugins.emplace_back(&load_plugin(file, host), file);
    names.emplace_back(plugins.back().first->name);
  }
  for (std::string& name : preferred_) {
    for (const auto& [plugin, file] : plugins) {
      if (name == file.string()) name = plugin->name;
    }
    require(std::ranges::contains(names, name), "'prefer' names the unknown plugin '", name, "'",
            suggest(name, names));
  }
  // The preferred go first, so that they settle every clash that they are part of.
  std::ranges::stable_sort(plugins, {}, [&](const auto& plugin) {
    return std::ranges::find(preferred_, plugin.first->name) - preferred_.begin();
  });
  for (const auto& [plugin, file] : plugins) add(*plugin, file);
}

void Factory::add(const sw_plugin& plugin, const std::filesystem::path& file) {
  if (!files_.emplace(&plugin, file).second) return;  // Named twice.
  for (const sw_op* op : std::span(plugin.ops, plugin.op_count)) {
    require(op->dtype >= 0 && op->dtype < SW_DTYPE_COUNT, "the plugin ", file.string(),
            " registers '", op->schema->name, "' for the unknown dtype ", op->dtype);
    const OpKey key{op->schema->name, DeviceKind{op->device}, DType{op->dtype}};
    insert(ops_, key, {op, &plugin},
           concat("the op '", op->schema->name, "' for ", DType{op->dtype}, " on ",
                  name_of(DeviceKind{op->device})));
  }
  for (const sw_hook* hook : std::span(plugin.hooks, plugin.hook_count)) {
    const std::string type = hook->schema->name;
    insert(hooks_, type, {hook, &plugin}, concat("the hook '", type, "'"));
  }
}

template <class Key, class Definition>
void Factory::insert(std::map<Key, Entry<Definition>>& table, const Key& key,
                     Entry<Definition> entry, const std::string& what) {
  const auto [found, is_new] = table.emplace(key, entry);
  const sw_plugin* holder = found->second.plugin;
  const bool settled = std::ranges::contains(preferred_, holder->name) &&
                       std::string_view(holder->name) != entry.plugin->name;
  require(is_new || settled, "both ", files_[holder].string(), " and ",
          files_[entry.plugin].string(), " register ", what,
          "; pick one in the config, as in prefer: [", entry.plugin->name, "]");
}

const sw_op& Factory::op(const std::string& name, DeviceKind device, DType dtype) const {
  if (const auto found = ops_.find({name, device, dtype}); found != ops_.end()) {
    return *found->second.definition;
  }
  std::vector<std::string> names;
  std::vector<std::string> registered;
  for (const auto& [key, entry] : ops_) {
    const auto& [its_name, its_device, its_dtype] = key;
    if (names.empty() || names.back() != its_name) names.push_back(its_name);
    if (its_name == name) registered.push_back(concat(name_of(its_device), "/", its_dtype));
  }
  if (registered.empty()) refuse("no plugin has the op '", name, "'", suggest(name, names));
  refuse("no plugin has the op '", name, "' for ", dtype, " on ", name_of(device),
         "; it is there for ", fmt::to_string(fmt::join(registered, ", ")),
         ". Convert the tensor, or add a plugin that has it under 'plugins' in the config");
}

const sw_hook& Factory::hook(const std::string& type) const {
  if (const auto found = hooks_.find(type); found != hooks_.end()) return *found->second.definition;
  refuse("unknown hook '", type, "'", suggest(type, {std::from_range, std::views::keys(hooks_)}));
}

std::string Factory::to_json() const {
  std::map<std::string, Json> plugins;
  for (const auto& [plugin, file] : files_) {
    plugins[file.string()] = {{"name", plugin->name}, {"file", file.string()}};
  }
  std::map<std::pair<std::string, std::string>, Json> ops;
  for (const auto& [key, entry] : ops_) {
    const auto& [name, device, dtype] = key;
    Json& op = ops[{name, entry.plugin->name}];
    if (op.is_null()) op = describe(*entry.definition->schema, *entry.plugin);
    op["dtypes"][name_of(device)].push_back(stepwell::name_of(dtype));
  }
  Json all = {{"settings", describe(Document::schema())},
              {"plugins", Json::array()},
              {"ops", Json::array()},
              {"hooks", Json::array()}};
  for (const auto& [file, plugin] : plugins) all["plugins"].push_back(plugin);
  for (const auto& [key, op] : ops) all["ops"].push_back(op);
  for (const auto& [type, entry] : hooks_) {
    all["hooks"].push_back(describe(*entry.definition->schema, *entry.plugin));
  }
  return all.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stepwell::detail

std::string stepwell::describe_options(std::span<const Option> schema) {
  return detail::describe(schema).dump(2, ' ', false, detail::Json::error_handler_t::replace);
}
