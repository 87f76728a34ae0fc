#pragma once

#include <filesystem>
#include <map>
#include <stepwell/options.hpp>
#include <stepwell/tensor.hpp>

namespace stepwell::detail {

// Every op and hook that a runtime's plugins have.
class Factory {
 public:
  template <class Definition>
  struct Entry {
    const Definition* definition;
    const sw_plugin* plugin;
  };
  using OpKey = std::tuple<std::string, DeviceKind, DType>;

  // Loads the standard plugins and `extra`. Of two that register one thing, `preferred` picks.
  Factory(const sw_host& host, const std::vector<std::string>& extra,
          std::vector<std::string> preferred);

  const sw_op& op(const std::string& name, DeviceKind device, DType dtype) const;
  const sw_hook& hook(const std::string& type) const;
  const std::map<std::string, Entry<sw_hook>>& hooks() const { return hooks_; }
  std::string to_json() const;

 private:
  void add(const sw_plugin& plugin, const std::filesystem::path& file);
  template <class Key, class Definition>
  void insert(std::map<Key, Entry<Definition>>& table, const Key& key, Entry<Definition> entry,
              const std::string& what);

  std::vector<std::string> preferred_;
  std::map<const sw_plugin*, std::filesystem::path> files_;
  std::map<OpKey, Entry<sw_op>> ops_;
  std::map<std::string, Entry<sw_hook>> hooks_;
};

std::vector<Option> options_of(const sw_schema& schema);

}  // namespace stepwell::detail
