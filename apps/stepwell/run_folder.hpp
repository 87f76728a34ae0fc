#pragma once

#include <filesystem>
#include <stepwell/stepwell.hpp>

namespace app {

// The files of one run. One process at a time can have the folder.
class RunFolder {
 public:
  using Path = std::filesystem::path;

  // Refuses a folder that holds a run, unless it is being resumed.
  RunFolder(Path folder, bool resuming);
  // A name under runs/ that is not taken.
  static Path fresh_path(const std::string& config_name);
  static bool holds_run(const Path& folder);

  const Path& path() const { return folder_; }
  std::optional<Path> newest_state() const;

  // Drops the rows of steps past `step`, which are about to be run again.
  void begin(const std::string& config, int64_t step);
  void append(const stepwell::StepRecord& record);
  void save_checkpoint(stepwell::Runtime& runtime);
  void save_fault(stepwell::Runtime& runtime);
  void write_summary(const std::string& json) const;

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  static File open(const Path& path, const char* mode);
  void write_whole(const char* name, const std::string& text) const;
  void flush_metrics() const;

  Path folder_;
  File metrics_{nullptr, nullptr};
  std::map<std::string, std::string, std::less<>> quoted_names_;
};

}  // namespace app
