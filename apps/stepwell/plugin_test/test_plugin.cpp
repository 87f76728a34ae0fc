#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "plugin_test/sandbox.hpp"
#include "terminal.hpp"

namespace app {
namespace {

using Json = nlohmann::json;

Subject subject_of(const Json& entry, std::vector<sw::Config> devices) {
  std::string options;
  for (const Json& option : entry.at("options")) {
    if (!option.at("required")) continue;
    options +=
        fmt::format("{}: {}, ", option.at("name").dump(), option.at("example").get<std::string>());
  }
  return {entry.at("name"), options, entry.at("capture_safe"), std::move(devices)};
}

struct Tally {
  int passed = 0, failed = 0, not_run = 0;

  void add(const std::string& title, const std::function<std::optional<std::string>()>& trial) {
    try {
      const auto reason = trial();
      ++(reason ? not_run : passed);
      say(reason ? fmt::format("not run  {}: {}", title, *reason) : "ok       " + title);
    } catch (const sw::Error& error) {
      ++failed;
      say(fmt::format("FAILED   {}: {}", title, error.what()));
    }
  }
};

}  // namespace

void test_plugin(const std::filesystem::path& file) {
  sw::require(std::filesystem::is_regular_file(file), "there is no file ", file.string());
  const std::string path = std::filesystem::canonical(file);
  sw::Config config =
      sw::Config::from_string(fmt::format("{{plugins: {0}, prefer: {0}}}", Json(path).dump()));
  const sw::Runtime runtime(config);
  const Json all = Json::parse(runtime.describe_plugins());
  const Json name = std::ranges::find(all.at("plugins"), path, [](const Json& plugin) {
                      return plugin.at("file").get<std::string>();
                    })->at("name");
  say(runtime.device().is_cuda()
          ? "on the CPU and " + runtime.device_description()
          : "on the " + runtime.device_description() + "; nothing is captured");
  sw::set_log_sink([](sw::Severity, const std::string&) {});  // Steps are skipped on purpose.

  std::map<std::string, sw::Config> configs;
  if (runtime.device().is_cuda()) configs.emplace("cuda", config);
  config.set("device", "cpu");
  configs.emplace("cpu", config);
  const auto devices_where = [&](const auto& is_there) {
    std::vector<sw::Config> found;
    for (const auto& [device, its_config] : configs) {
      if (is_there(device)) found.push_back(its_config);
    }
    return found;
  };

  Tally tally;
  for (const Json& op : all.at("ops")) {
    for (int32_t code = 0; code < SW_DTYPE_COUNT && op.at("plugin") == name; ++code) {
      const sw::DType dtype{code};
      const auto has_dtype = [&](const std::string& device) {
        const auto dtypes = op.at("dtypes").value(device, std::vector<std::string>());
        return std::ranges::contains(dtypes, sw::name_of(dtype));
      };
      const Subject subject = subject_of(op, devices_where(has_dtype));
      if (subject.devices.empty()) continue;
      tally.add(sw::concat("op ", subject.name, " ", dtype),
                [&] { return try_op(subject, dtype); });
    }
  }
  for (const Json& hook : all.at("hooks")) {
    if (hook.at("plugin") != name) continue;
    const Subject subject =
        subject_of(hook, devices_where([](const std::string&) { return true; }));
    tally.add("hook " + subject.name, [&] { return try_hook(subject); });
  }
  const std::string summary =
      fmt::format("{} passed, {} failed, {} not run", tally.passed, tally.failed, tally.not_run);
  tally.failed > 0 ? sw::fail(summary) : say(summary);
}

}  // namespace app
