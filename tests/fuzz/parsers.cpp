// A libFuzzer target for the parsers that Stepwell wrote. The first byte picks one. Any outcome but
// success or an input error is a finding.
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "config/document.hpp"
#include "data/dataset.hpp"
#include "data/examples.hpp"
#include "terminal.hpp"

namespace {

void read_data(const std::string& file, int choice) {
  app::Source source{file};
  if (choice % 2 == 1) source.labels_file = file;
  if (choice / 2 % 2 == 1) source.csv = {true, app::Decimal::comma};
  const app::Examples first = app::read_examples(source);
  const auto classes = first.labels.classes();
  const app::Examples again = app::read_examples(source, &first.columns);
  if (again.features.bytes != first.features.bytes ||
      again.labels.numbered(classes) != first.labels.numbered(classes))
    std::abort();
}

// What is written out must read back as itself.
void read_config(const std::string& text) {
  using namespace stepwell::detail;
  const std::string written = emit_yaml(parse_yaml(text, {"fuzz", "/", true}));
  if (emit_yaml(parse_yaml(written, {"fuzz", "/", true})) != written) std::abort();
  sw::Config config = sw::Config::from_string(text);
  config.section("data", app::kDataOptions);
  config.set("hooks.adamw.lr", "1");
  config.set(text.substr(0, text.find(':')), "[1]");
}

// Form feeds separate the files of a run, which is compared with a clean one.
void read_run(const std::string& text) {
  std::istringstream parts(text);
  std::filesystem::create_directory("run");
  for (const char* name : {"metrics.jsonl", "statistics.jsonl", "summary.json", "fault.json"}) {
    const auto file = std::filesystem::path("run") / name;
    std::filesystem::remove(file);
    if (std::string part; std::getline(parts, part, '\f')) std::ofstream(file) << part;
  }
  app::keep_quiet();
  try {
    app::compare("run", "clean_run", 0.01);
    app::report("run");
  } catch (const nlohmann::json::exception& error) {
    sw::refuse(error.what());  // As the program does.
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const int kFile = memfd_create("input", 0);
  if (size == 0) return 0;
  const std::string text(bytes + 1, size - 1);
  if (ftruncate(kFile, 0) != 0 || pwrite(kFile, text.data(), text.size(), 0) < 0) std::abort();
  try {
    switch (bytes[0]) {
      case 'y': read_config(text); break;
      case 'r': read_run(text); break;
      default: read_data(sw::concat("/proc/self/fd/", kFile), bytes[0] & 3);
    }
  } catch (const sw::Error& error) {
    if (error.kind() != sw::Error::Kind::input) throw;
  }
  return 0;
}
