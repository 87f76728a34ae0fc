#include "inspect/run_reader.hpp"

#include <stepwell/json_limits.hpp>
#include <stepwell/run_folder.hpp>

namespace app {
namespace {

using stepwell::require;

constexpr size_t kMostBytes = 256 << 20;

// Up to `end`, or to the end of the file.
void read_until(std::istream& stream, char end, std::string& text, const std::string& name) {
  std::array<char, 4096> piece;
  for (text.clear();; stream.clear()) {
    stream.getline(piece.data(), piece.size(), end);
    text.append(piece.data(), stream.gcount() - (stream.good() ? 1 : 0));
    require(text.size() <= kMostBytes, name, " passes the limit of ", kMostBytes >> 20, " MiB");
    if (stream.gcount() == 0 || stream.rdstate() != std::ios::failbit) return;
  }
}

Json parse(const std::string& text, const std::string& name) {
  stepwell::require_modest_json(text, 16, 1 << 25, name);
  return Json::parse(text, nullptr, false);
}

}  // namespace

double number_in(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>() : NAN;
}

void Rows::next() {
  row_ = nullptr;
  read_until(stream_, '\n', line_, file_.native());
  if (!stream_.good()) return;
  ++line_number_;
  row_ = parse(line_, file_.native());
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
  std::string text;
  read_until(stream, '\0', text, folder_ / name);
  Json object = parse(text, folder_ / name);
  require(object.is_object(), (folder_ / name).string(), " is not a JSON object");
  return object;
}

}  // namespace app
