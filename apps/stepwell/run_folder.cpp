#include "run_folder.hpp"

#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

namespace app {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.yaml";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kCheckpoint = "checkpoint.safetensors";
constexpr const char* kFault = "fault.safetensors";
constexpr const char* kEarlierFault = "fault.earlier.safetensors";
constexpr const char* kSummary = "summary.json";
constexpr std::string_view kRowStart = "{\"step\":";

void check_written(bool written, const fs::path& path) {
  if (!written) stepwell::fail("cannot write ", path.string(), ": ", std::strerror(errno));
}

void make_durable(std::FILE* file, const fs::path& path) {
  check_written(std::fflush(file) == 0 && std::ferror(file) == 0 && fsync(fileno(file)) == 0, path);
}

// The length of the whole rows up to `step`. A killed run may have left half of one.
uintmax_t bytes_up_to(const fs::path& metrics, int64_t step) {
  std::ifstream stream(metrics);
  uintmax_t bytes = 0;
  for (std::string row; std::getline(stream, row) && !stream.eof() && row.starts_with(kRowStart);) {
    int64_t its_step = 0;
    std::from_chars(&row[kRowStart.size()], row.data() + row.size(), its_step);
    if (its_step > step) break;
    bytes += row.size() + 1;
  }
  return bytes;
}

}  // namespace

RunFolder::RunFolder(Path folder, bool resuming) : folder_(std::move(folder)) {
  if (!resuming || !holds_run(folder_)) {
    for (const char* name : {kMetrics, kConfig, kCheckpoint, kFault, kSummary}) {
      stepwell::require(!fs::exists(folder_ / name), folder_.string(), " already has a ", name,
                        "; ", holds_run(folder_) ? "go on with that run by --resume, or " : "",
                        "pick another --output");
    }
  }
  std::error_code error;
  fs::create_directories(folder_, error);
  stepwell::require(!error, "cannot make the folder ", folder_.string(), ": ", error.message());
  metrics_ = open(folder_ / kMetrics, "ae");
  stepwell::require(flock(fileno(metrics_.get()), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK,
                    "another run is using ", folder_.string());
}

fs::path RunFolder::fresh_path(const std::string& config_name) {
  const std::string stem =
      fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", config_name, fmt::localtime(std::time(nullptr)));
  fs::create_directories("runs");
  Path path = stem;
  for (int attempt = 2; !fs::create_directory(path); ++attempt)
    path = fmt::format("{}-{}", stem, attempt);
  return path;
}

bool RunFolder::holds_run(const Path& folder) { return fs::exists(folder / kMetrics); }

std::optional<fs::path> RunFolder::newest_state() const {
  for (const char* name : {kFault, kCheckpoint}) {
    if (fs::exists(folder_ / name)) return folder_ / name;
  }
  return std::nullopt;
}

void RunFolder::begin(const std::string& config, int64_t step) {
  fs::remove(folder_ / kSummary);
  fs::resize_file(folder_ / kMetrics, bytes_up_to(folder_ / kMetrics, step));
  write_whole(kConfig, config);
}

void RunFolder::append(const stepwell::StepRecord& record) {
  fmt::memory_buffer row;
  const auto out = std::back_inserter(row);
  fmt::format_to(out, R"({}{},"updates":{},"skipped":{})", kRowStart, record.step, record.updates,
                 record.skipped);
  for (const auto& [name, value] : record.metrics) {
    auto quoted = quoted_names_.find(name);
    if (quoted == quoted_names_.end()) {
      const auto text =
          nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
      quoted = quoted_names_.emplace(name, text).first;
    }
    std::isfinite(value) ? fmt::format_to(out, ",{}:{:.9g}", quoted->second, value)
                         : fmt::format_to(out, ",{}:null", quoted->second);
  }
  fmt::format_to(out, "}}\n");
  if (std::fwrite(row.data(), 1, row.size(), metrics_.get()) != row.size())
    check_written(false, folder_ / kMetrics);
}

// Rows reach the disk before the state that follows them, so a resumed run never misses one.
void RunFolder::save_checkpoint(stepwell::Runtime& runtime) {
  flush_metrics();
  runtime.save(folder_ / kCheckpoint);
  if (fs::exists(folder_ / kFault)) fs::rename(folder_ / kFault, folder_ / kEarlierFault);
}

void RunFolder::save_fault(stepwell::Runtime& runtime) {
  flush_metrics();
  runtime.save(folder_ / kFault);
}

void RunFolder::write_summary(const std::string& json) const { write_whole(kSummary, json + "\n"); }

void RunFolder::flush_metrics() const { make_durable(metrics_.get(), folder_ / kMetrics); }

RunFolder::File RunFolder::open(const Path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode), [](std::FILE* opened) { return std::fclose(opened); });
  check_written(file != nullptr, path);
  return file;
}

void RunFolder::write_whole(const char* name, const std::string& text) const {
  const Path partial = folder_ / (std::string(name) + ".partial");
  const File file = open(partial, "we");
  std::fwrite(text.data(), 1, text.size(), file.get());
  make_durable(file.get(), partial);
  fs::rename(partial, folder_ / name);
}

}  // namespace app
