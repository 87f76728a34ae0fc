#pragma once

#include <stepwell/abi.h>

#include <filesystem>
#include <vector>

namespace stepwell::detail {

// The built-in plugins, then those in STEPWELL_PLUGIN_PATH.
std::vector<std::filesystem::path> standard_plugin_files();
// The file itself, or the .so files in a folder.
std::vector<std::filesystem::path> plugin_files(const std::filesystem::path& path);
// The library stays loaded for the life of the process, if it is a plugin.
const sw_plugin& load_plugin(const std::filesystem::path& file, const sw_host& host);

}  // namespace stepwell::detail
