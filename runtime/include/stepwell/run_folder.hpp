#pragma once

#include <stepwell/stepwell.hpp>

namespace stepwell {

// The files of one run, as `stepwell report` and `stepwell compare` read them. One process at a
// time can have the folder. With several ranks, each makes the same calls, and rank 0's path
// counts. docs/run-folder.md has the formats.
class SW_API RunFolder {
 public:
  using Path = std::filesystem::path;

  // Refuses a folder that holds a run, unless it is being resumed. The runtime must outlive this.
  RunFolder(Runtime& runtime, const Path& folder, bool resuming = false);
  RunFolder(RunFolder&&) noexcept;
  ~RunFolder();

  static bool holds_run(const Path& folder);
  const Path& path() const;
  std::optional<Path> newest_state() const;  // For Runtime::load.

  // Before the first step, and after any load. It drops the rows of steps that will be run again.
  void begin();
  void append(const StepRecord& record);  // From Runtime::on_step.
  // Figures that the caller measured after a step, such as a test's accuracy.
  void append_test(int64_t step, const std::map<std::string, double>& figures);
  void set_metadata(Metadata metadata);  // For each state that it saves.
  void save_checkpoint();
  // After a halt: the fault, the flight recorder and, unless weights are damaged, the state.
  void save_fault(const std::vector<int64_t>& batch_rows = {});
  // At the end: the device and the counts, and these figures.
  void write_summary(const std::map<std::string, double>& figures = {});

 private:
  struct Files;
  std::unique_ptr<Files> files_;
};

// {"name", "dtype", "numel", "nan", "inf", "zero", "min", "max", "mean", "norm"}. The last four
// are null if there is no finite value.
SW_API std::string to_json(const TensorRecord& tensor);

}  // namespace stepwell
