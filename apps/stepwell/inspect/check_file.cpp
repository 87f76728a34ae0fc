#include <fmt/format.h>

#include <fstream>
#include <stepwell/run_folder.hpp>
#include <stepwell/safetensors.hpp>

#include "commands.hpp"
#include "data/array_reader.hpp"
#include "terminal.hpp"

namespace app {
namespace {

using sw::DType;

struct Finding {
  std::string name;
  DType dtype;
  sw::Statistics statistics;
};

// Reads a tensor a piece at a time, so that a file may be larger than memory.
class Streamer {
 public:
  // read(bytes) fills them with the tensor's next elements.
  template <class Read>
  sw::Statistics measure(DType dtype, int64_t count, const Read& read) {
    const bool is_integer = dtype >= DType::i64;
    sw::Statistics total{};
    for (int64_t done = 0; done < count; done += kPiece) {
      const int64_t piece = std::min(kPiece, count - done);
      read(std::span(raw_.data<char>(), piece * sw::width_of(dtype)));
      if (is_integer) sw::convert_array(raw_.data(), dtype, widened_.data(), DType::f64, piece);
      const sw::Tensor values((is_integer ? widened_ : raw_).data(),
                              is_integer ? DType::f64 : dtype, {piece}, runtime_.device());
      runtime_.plan("statistics", {values}, {record_}).enqueue();
      total = total + *record_.data<sw::Statistics>();
    }
    return total;
  }

 private:
  static constexpr int64_t kPiece = 1 << 20;

  sw::Runtime runtime_{sw::Config::from_string("device: cpu")};
  sw::Tensor raw_ = runtime_.allocate(DType::c128, {kPiece});
  sw::Tensor widened_ = runtime_.allocate(DType::f64, {kPiece});
  sw::Tensor record_ = runtime_.allocate(DType::u8, {sizeof(sw::Statistics)});
};

std::vector<Finding> check_array(InputFile file) {
  const std::filesystem::path path = file.name();
  ArrayReader reader(std::move(file));
  sw::require(!reader.is_text(), path.string(), " has text, not numbers");
  const Finding finding{path.filename(), reader.dtype(),
                        Streamer().measure(reader.dtype(), reader.count(),
                                           [&](std::span<char> bytes) { reader.read(bytes); })};
  reader.expect_end();
  return {finding};
}

std::vector<Finding> check_safetensors(const std::filesystem::path& path) {
  Streamer streamer;
  std::ifstream file(path, std::ios::binary);
  std::vector<Finding> findings;
  for (const sw::StoredTensor& stored : sw::list_safetensors(path)) {
    if (!stored.dtype) {
      // Unsigned integers are finite; of any other dtype we cannot tell.
      sw::require(stored.dtype_name.starts_with('U'), path.string(), ": cannot check '",
                  stored.name, "', which is ", stored.describe());
      warn(fmt::format("'{}' is left out: it is {}", stored.name, stored.describe()));
      continue;
    }
    file.seekg(static_cast<std::streamoff>(stored.begin));
    const auto read = [&](std::span<char> bytes) {
      if (!file.read(bytes.data(), std::ssize(bytes))) sw::fail("cannot read ", path.string());
    };
    const auto count =
        static_cast<int64_t>(stored.end - stored.begin) / sw::width_of(*stored.dtype);
    findings.push_back({stored.name, *stored.dtype, streamer.measure(*stored.dtype, count, read)});
  }
  std::ranges::sort(findings, {}, &Finding::name);
  return findings;
}

void print_table(const std::vector<Finding>& findings) {
  constexpr size_t kWidestName = 60;
  size_t width = 4;
  for (const Finding& finding : findings)
    width = std::max(width, std::min(finding.name.size(), kWidestName));
  const auto print_row = [&](const auto&... cells) {
    say(fmt::format("{1:<{0}} {2:>7} {3:>12} {4:>9} {5:>9} {6:>12} {7:>12} {8:>12} {9:>12}", width,
                    cells...));
  };
  print_row("name", "dtype", "numel", "nan", "inf", "zero", "min", "max", "mean");
  for (const Finding& finding : findings) {
    const sw::Statistics& found = finding.statistics;
    const auto finite = [&](double value) {
      return found.finite() > 0 ? fmt::format("{:.5g}", value) : "-";
    };
    print_row(finding.name, name_of(finding.dtype), found.count, found.nans, found.infs,
              found.zeros, finite(found.min), finite(found.max), finite(found.mean()));
  }
}

}  // namespace

void check_file(const std::filesystem::path& file, ListFormat format) {
  InputFile input(file);
  const InputFile::Format kind = input.format();
  input.require(kind != InputFile::Format::text, "it is not a .npy, IDX or safetensors file");
  const auto findings =
      kind == InputFile::Format::array ? check_array(std::move(input)) : check_safetensors(file);
  if (format == ListFormat::json) {
    std::vector<std::string> rows;
    rows.reserve(findings.size());
    for (const Finding& finding : findings)
      rows.push_back(to_json(sw::TensorRecord{finding.name, finding.dtype, finding.statistics}));
    fmt::print("[{}]\n", fmt::join(rows, ",\n "));
  } else {
    print_table(findings);
  }
  const auto bad = std::ranges::count_if(
      findings, [](const Finding& each) { return each.statistics.nonfinite() > 0; });
  if (bad == 0) return;
  throw sw::Error(sw::Error::Kind::fault,
                  fmt::format("{} of {} tensors have a NaN or an Inf", bad, findings.size()));
}

}  // namespace app
