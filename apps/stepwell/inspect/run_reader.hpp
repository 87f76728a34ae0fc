// Reads a run's folder as data. It never opens the run's config, and so loads none of its plugins.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stepwell/stepwell.hpp>

namespace app {

using Json = nlohmann::json;

// NaN for null, or for a key that is not there.
double number_in(const Json& object, const std::string& key);

// A .jsonl file, a row at a time. A missing file has no rows; half a last row is passed over.
class Rows {
 public:
  explicit Rows(std::filesystem::path file) : file_(std::move(file)), stream_(file_) { next(); }

  explicit operator bool() const { return !row_.is_null(); }
  const Json& operator*() const { return row_; }
  int64_t step() const { return step_; }
  void next();
  // Moves on to the first row at or after `step`, and says whether that is the step itself.
  bool seek(int64_t step);

 private:
  std::filesystem::path file_;
  std::ifstream stream_;
  std::string line_;
  int64_t line_number_ = 0, step_ = 0;
  Json row_;
};

class RunReader {
 public:
  explicit RunReader(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  std::string name() const { return folder_.string(); }
  Rows metrics() const { return Rows(folder_ / "metrics.jsonl"); }
  Rows statistics() const { return Rows(folder_ / "statistics.jsonl"); }
  // Each is null if there is none.
  Json summary() const { return read("summary.json"); }
  Json fault() const { return read("fault.json"); }

 private:
  Json read(const char* name) const;

  std::filesystem::path folder_;
};

}  // namespace app
