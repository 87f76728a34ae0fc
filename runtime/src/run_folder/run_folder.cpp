#include <fmt/format.h>
#include <sys/file.h>

#include <charconv>
#include <fstream>
#include <stepwell/run_folder.hpp>

#include "run_folder/json_text.hpp"
#include "run_folder/tensorboard.hpp"
#include "support/file.hpp"

namespace stepwell {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using detail::number_or_null;

constexpr const char* kConfig = "config.yaml";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kStatistics = "statistics.jsonl";
constexpr const char* kTests = "tests.jsonl";
constexpr const char* kCheckpoint = "checkpoint.safetensors";
constexpr const char* kFaultState = "fault.safetensors";
constexpr const char* kFault = "fault.json";
constexpr const char* kSummary = "summary.json";
constexpr std::string_view kRowStart = "{\"step\":";
constexpr auto kFlushAfter = std::chrono::seconds(1);

// Keeps the whole rows up to `step`. A killed run may have left half of one.
void truncate_rows(const fs::path& file, int64_t step) {
  std::ifstream stream(file);
  uintmax_t bytes = 0;
  for (std::string row; std::getline(stream, row) && !stream.eof() && row.starts_with(kRowStart);) {
    int64_t its_step = 0;
    std::from_chars(&row[kRowStart.size()], row.data() + row.size(), its_step);
    if (its_step > step) break;
    bytes += row.size() + 1;
  }
  fs::resize_file(file, bytes);
}

void write_whole(const fs::path& path, const std::string& text) {
  auto file = detail::File::replace(path);
  file.write(0, text);
  file.commit();
}

template <class Figures>
std::string end_of_row(const Figures& figures) {
  std::string text;
  for (const auto& [name, value] : figures)
    text += "," + detail::quoted(name) + ":" + number_or_null(value);
  return text + "}\n";
}

std::string statistics_row(const StepRecord& record) {
  std::vector<std::string> tensors;
  std::ranges::transform(record.tensors, std::back_inserter(tensors), to_json);
  return fmt::format(R"({}{},"tensors":[{}]}})", kRowStart, record.step, fmt::join(tensors, ","));
}

fs::path claim(const fs::path& folder, bool resuming) {
  const bool is_run = RunFolder::holds_run(folder);
  for (const char* name :
       {kMetrics, kConfig, kStatistics, kTests, kCheckpoint, kFaultState, kFault, kSummary}) {
    require((resuming && is_run) || !fs::exists(folder / name), folder.string(), " already has a ",
            name, "; ", is_run ? "go on with that run by --resume, or " : "",
            "pick another folder");
  }
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot make the folder ", folder.string(), ": ", error.message());
  return folder;
}

}  // namespace

struct RunFolder::Files {
  Runtime& runtime;
  Path folder;
  bool leads = runtime.rank() == 0;
  std::optional<detail::Appender> metrics =
      leads ? std::optional(detail::Appender(folder / kMetrics)) : std::nullopt;
  detail::Appender statistics{folder / own(kStatistics)};
  std::optional<detail::EventFile> events = {};
  Metadata metadata = {};
  Clock::time_point flushed = Clock::now();

  // The name of a file that every rank writes.
  std::string own(const Path& name) const {
    return leads ? name.string()
                 : fmt::format("{}.rank{}{}", name.stem().string(), runtime.rank(),
                               name.extension().string());
  }

  // Rows reach the disk before the state that follows them, so a resumed run never misses one.
  void settle() {
    try {
      runtime.synchronize();
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::fault) throw;
    }
    if (metrics) metrics->make_durable();
    statistics.make_durable();
    if (events) events->flush();
  }
};

RunFolder::RunFolder(Runtime& runtime, const Path& folder, bool resuming)
    : files_(new Files{
          runtime, runtime.from_first_rank(runtime.rank() == 0 ? claim(folder, resuming) : "")}) {
  require(!files_->leads || flock(files_->metrics->descriptor(), LOCK_EX | LOCK_NB) == 0 ||
              errno != EWOULDBLOCK,
          "another run is using ", folder.string());
  runtime.agree();  // No rank touches a folder that another run has.
}

RunFolder::RunFolder(RunFolder&&) noexcept = default;
RunFolder::~RunFolder() = default;

bool RunFolder::holds_run(const Path& folder) { return fs::exists(folder / kMetrics); }
const fs::path& RunFolder::path() const { return files_->folder; }

std::optional<fs::path> RunFolder::newest_state() const {
  for (const char* name : {kFaultState, kCheckpoint}) {
    if (fs::exists(path() / name)) return path() / name;
  }
  return std::nullopt;
}

void RunFolder::begin() {
  const int64_t done = files_->runtime.synchronize().steps;
  truncate_rows(files_->statistics.path(), done);
  if (!files_->leads) return;
  fs::remove(path() / kSummary);
  truncate_rows(path() / kMetrics, done);
  if (fs::exists(path() / kTests)) truncate_rows(path() / kTests, done);
  write_whole(path() / kConfig, files_->runtime.resolved_config());
  files_->events.emplace(path(), done + 1);
}

void RunFolder::append(const StepRecord& record) {
  if (!record.tensors.empty()) files_->statistics.write(statistics_row(record) + "\n");
  if (!files_->leads) return;
  require(files_->events.has_value(), "RunFolder::append must come after begin()");
  const std::string row = fmt::format(R"({}{},"updates":{},"skipped":{})", kRowStart, record.step,
                                      record.updates, record.skipped);
  files_->metrics->write(row + end_of_row(record.metrics));
  auto scalars = record.metrics;
  scalars.emplace_back("skipped_steps", static_cast<double>(record.step - record.updates));
  files_->events->append(record.step, scalars);

  if (Clock::now() - files_->flushed < kFlushAfter) return;  // Someone may be watching a slow run.
  files_->flushed = Clock::now();
  files_->metrics->flush();
  files_->statistics.flush();
  files_->events->flush();
}

void RunFolder::append_test(int64_t step, const std::map<std::string, double>& figures) {
  if (!files_->leads) return;
  require(files_->events.has_value(), "RunFolder::append_test must come after begin()");
  detail::Appender tests(path() / kTests);
  tests.write(concat(kRowStart, step, end_of_row(figures)));
  tests.make_durable();
  files_->events->append(step, {figures.begin(), figures.end()});
}

void RunFolder::set_metadata(Metadata metadata) { files_->metadata = std::move(metadata); }

void RunFolder::save_checkpoint() {
  files_->settle();
  files_->runtime.save(path() / kCheckpoint, files_->metadata);
  // The run is past its fault, whose files stay as evidence.
  for (const Path name : {files_->own(kFaultState), files_->own(kFault)}) {
    if (fs::exists(path() / name)) fs::rename(path() / name, path() / ("earlier-" + name.string()));
  }
}

void RunFolder::save_fault(const std::vector<int64_t>& batch_rows) {
  files_->settle();
  const auto fault = files_->runtime.fault();
  require(fault.has_value(), "RunFolder::save_fault needs a run that has halted");
  std::vector<std::string> history;
  std::ranges::transform(files_->runtime.history(), std::back_inserter(history), statistics_row);
  write_whole(path() / files_->own(kFault),
              fmt::format("{}{},\"tensor\":{},\"element\":[{}],\"message\":{},\n\"rows\":[{}],"
                          "\n\"history\":[\n{}]}}\n",
                          kRowStart, fault->step, detail::quoted(fault->tensor),
                          fmt::join(fault->element, ","), detail::quoted(fault->message),
                          fmt::join(batch_rows, ","), fmt::join(history, ",\n")));
  if (!fault->damaged) files_->runtime.save(path() / kFaultState, files_->metadata);
}

void RunFolder::write_summary(const std::map<std::string, double>& figures) {
  const Status status = files_->runtime.synchronize();
  files_->settle();
  if (!files_->leads) return;
  std::string text = fmt::format(
      "{{\n  \"format\": 1,\n  \"device\": \"{}\",\n  \"steps\": {},\n  \"updates\": {}",
      files_->runtime.device().name(), status.steps, status.updates);
  for (const auto& [name, value] : figures)
    text += fmt::format(",\n  {}: {}", detail::quoted(name), number_or_null(value));
  write_whole(path() / kSummary, text + "\n}\n");
}

}  // namespace stepwell
