#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace app {
namespace {

using Json = nlohmann::json;

std::string text(const Json& entry, const char* key) { return entry.at(key); }

void print_entry(const Json& entry) {
  say(fmt::format("  {} ({}{}): {}", text(entry, "name"), text(entry, "plugin"),
                  entry.at("capture_safe") ? "" : ", not capture-safe", text(entry, "help")));
  const Json dtypes = entry.value("dtypes", Json::object());
  for (const auto& device : dtypes.items()) {
    say(fmt::format("    on {}: {}", device.key(),
                    fmt::join(device.value().get<std::vector<std::string>>(), " ")));
  }
  for (const Json& option : entry.at("options")) {
    const std::string fallback = text(option, "default");
    say(fmt::format("    {}{}: {} [{}{}]", text(option, "name"),
                    fallback.empty() ? "" : " = " + fallback, text(option, "help"),
                    text(option, "type"), option.at("required") ? "; required" : ""));
  }
}

}  // namespace

void list_plugins(const stepwell::Config& config, ListFormat format) {
  const std::string described = stepwell::Runtime(config).describe_plugins();
  if (format == ListFormat::json) return fmt::print("{}\n", described);
  const Json all = Json::parse(described);
  say("Plugins");
  for (const Json& plugin : all.at("plugins"))
    say(fmt::format("  {}: {}", text(plugin, "name"), text(plugin, "file")));
  say("Ops");
  for (const Json& op : all.at("ops")) print_entry(op);
  say("Hooks");
  for (const Json& hook : all.at("hooks")) print_entry(hook);
}

}  // namespace app
