// A libFuzzer target for the parsers that Stepwell wrote. The first byte picks one. Any outcome but
// success or an input error is a finding.
#include <sys/mman.h>
#include <unistd.h>

#include "config/document.hpp"
#include "data/dataset.hpp"
#include "data/examples.hpp"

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

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const int kFile = memfd_create("input", 0);
  if (size == 0) return 0;
  const std::string text(bytes + 1, size - 1);
  if (ftruncate(kFile, 0) != 0 || pwrite(kFile, text.data(), text.size(), 0) < 0) std::abort();
  try {
    bytes[0] == 'y' ? read_config(text)
                    : read_data(sw::concat("/proc/self/fd/", kFile), bytes[0] & 3);
  } catch (const sw::Error& error) {
    if (error.kind() != sw::Error::Kind::input) throw;
  }
  return 0;
}
