#include "registry/loader.hpp"

#include <boost/algorithm/string.hpp>
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <map>
#include <mutex>
#include <stepwell/error.hpp>

namespace stepwell::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEntry = "stepwell_plugin";

boost::dll::shared_library open_library(const fs::path& file) {
  try {
    namespace mode = boost::dll::load_mode;
    return boost::dll::shared_library(file.string(), mode::rtld_now | mode::rtld_local);
  } catch (const std::exception& error) {
    refuse(file.string(), " cannot be loaded as a plugin; it must be a shared library built with ",
           "stepwell_add_plugin, whose own libraries can be found: ", error.what());
  }
}

// Never unloaded: graphs and exit handlers may still point into it.
void keep_loaded(const fs::path& file, const boost::dll::shared_library& library) {
  static std::mutex mutex;
  static auto* libraries = new std::map<fs::path, boost::dll::shared_library>;
  const std::scoped_lock lock(mutex);
  libraries->emplace(file, library);
}

}  // namespace

std::vector<fs::path> plugin_files(const fs::path& path) {
  require(fs::exists(path), "the plugin ", path.string(),
          " does not exist; build it, or correct the path");
  if (!fs::is_directory(path)) return {fs::canonical(path)};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    if (entry.path().extension() == ".so" && entry.exists()) files.push_back(fs::canonical(entry));
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<fs::path> standard_plugin_files() {
  const fs::path library = fs::canonical(boost::dll::this_line_location().string());
  std::vector<fs::path> files = plugin_files(library.parent_path() / STEPWELL_PLUGIN_FOLDER);
  const char* variable = std::getenv("STEPWELL_PLUGIN_PATH");
  std::vector<std::string> entries;
  boost::split(entries, variable != nullptr ? variable : "", [](char c) { return c == ':'; });
  for (const fs::path entry : entries) {
    if (entry.empty()) continue;
    require(entry.is_absolute(), "STEPWELL_PLUGIN_PATH holds '", entry.string(),
            "'; use an absolute path");
    files.append_range(plugin_files(entry));
  }
  return files;
}

const sw_plugin& load_plugin(const fs::path& file, const sw_host& host) {
  const boost::dll::shared_library library = open_library(file);
  require(library.has(kEntry), file.string(), " is not a Stepwell plugin: it does not export ",
          kEntry, "; define that with STEPWELL_PLUGIN");
  keep_loaded(file, library);
  const sw_plugin* plugin = nullptr;
  const sw_status status = library.get<decltype(stepwell_plugin)>(kEntry)(&host, &plugin);
  require(status.code == SW_OK && plugin != nullptr, "the plugin ", file.string(),
          " failed to start: ", status.message != nullptr ? status.message : "it gave no reason");
  require(plugin->abi_version == SW_ABI_VERSION, "the plugin ", file.string(),
          " was built for ABI version ", plugin->abi_version, ", and this Stepwell has version ",
          SW_ABI_VERSION, "; rebuild it against this Stepwell's headers");
  return *plugin;
}

}  // namespace stepwell::detail
