#include "inspect/run_reader.hpp"

#include <stepwell/run_folder.hpp>

namespace app {

using stepwell::require;

double number_in(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>() : NAN;
}

void Rows::next() {
  row_ = nullptr;
  if (!std::getline(stream_, line_) || stream_.eof()) return;
  ++line_number_;
  row_ = Json::parse(line_, nullptr, false);
  const double step = number_in(row_, "step");
  if (!(step >= 0 && step < 0x1p53))
    stepwell::refuse(file_.string(), ":", line_number_, ": this is not a JSON row with a step");
  step_ = static_cast<int64_t>(step);
}

bool Rows::seek(int64_t step) {
  while (*this && step_ < step) next();
  return *this && step_ == step;
}

RunReader::RunReader(std::filesystem::path folder) : folder_(std::move(folder)) {
  require(stepwell::RunFolder::holds_run(folder_), folder_.string(),
          " is not a run's folder: it has no metrics.jsonl");
}

Json RunReader::read(const char* name) const {
  std::ifstream stream(folder_ / name);
  if (!stream) return nullptr;
  Json object = Json::parse(stream, nullptr, false);
  require(object.is_object(), (folder_ / name).string(), " is not a JSON object");
  return object;
}

}  // namespace app
