#include <random>

#include "case.hpp"

namespace bench {
namespace {

constexpr int64_t kDeviceBytes = int64_t{2} << 30;
constexpr int64_t kHostBytes = int64_t{8} << 30;
constexpr int64_t kRequests = 1 << 20;

double time_gather(sw::Runtime& runtime, const sw::Tensor& table, const RandomFill& fill,
                   const std::vector<int64_t>& wanted) {
  const int64_t width = table.size(1);
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {kRequests});
  runtime.upload(indices, wanted.data());
  const sw::Tensor output = runtime.allocate(sw::DType::f32, {kRequests, width});
  const sw::Op op = runtime.plan("gather_rows", {table, indices}, {output});

  op.enqueue();
  for (int64_t at = kRequests - 1; at >= 0; at -= kRequests / 64) {
    const auto row = download<float>(runtime, output.rows(at, at + 1));
    for (int64_t i = 0; i < width; ++i)
      expect_near(row[i], fill.at(wanted[at] * width + i), 0, "a gathered value");
  }
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

double time_uniform(const std::string& device, int64_t row_bytes, bool on_host) {
  sw::Runtime runtime(configure(device));
  const int64_t rows = (on_host ? kHostBytes : kDeviceBytes) / row_bytes;
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::normal);
  const sw::Table table = runtime.allocate_table(
      sw::DType::f32, {row_bytes / 4}, {{rows, on_host ? sw::Device{} : runtime.device()}});
  fill.write(table);
  std::mt19937_64 random(1);
  std::vector<int64_t> wanted(kRequests);
  for (int64_t& row : wanted) row = static_cast<int64_t>(random() % rows);
  return time_gather(runtime, table, fill, wanted);
}

// The row of rank r is wanted in proportion to 1 / r, and ranks are scattered over the table.
double time_zipf(const std::string& device, int64_t gpu_bytes) {
  constexpr int64_t kWidth = 64;
  constexpr int64_t kRows = kHostBytes / (4 * kWidth);
  constexpr int64_t kScatter = 20'737'901;
  sw::Runtime runtime(configure(device));
  std::vector<double> counts(kRows);
  for (int64_t rank = 0; rank < kRows; ++rank)
    counts[rank * kScatter % kRows] = 1 / static_cast<double>(rank + 1);
  std::mt19937_64 random(1);
  std::discrete_distribution<int64_t> zipf(counts.begin(), counts.end());
  std::vector<int64_t> wanted(kRequests);
  for (int64_t& row : wanted) row = zipf(random);

  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::normal);
  const auto values = std::make_unique_for_overwrite<float[]>(kRows * kWidth);
  const sw::Tensor array(values.get(), sw::DType::f32, {kRows, kWidth}, sw::Memory::host);
  fill.write(array);
  const sw::Tensor heat(counts.data(), sw::DType::f64, {kRows}, sw::Memory::host);
  return time_gather(runtime, runtime.make_table(array, {.counts = heat, .gpu_bytes = gpu_bytes}),
                     fill, wanted);
}

}  // namespace

void add_gather_cases(std::vector<Case>& cases) {
  for (const int64_t bytes : {32, 100, 256, 2408}) {
    cases.push_back({sw::concat("gather/device/", bytes, "B"), [=](const std::string& device) {
                       return time_uniform(device, bytes, false);
                     }});
  }
  for (const int64_t bytes : {256, 400}) {
    cases.push_back({sw::concat("gather/host/", bytes, "B"),
                     [=](const std::string& device) { return time_uniform(device, bytes, true); },
                     true});
  }
  cases.push_back(
      {"gather/zipf/host", [](const std::string& device) { return time_zipf(device, 0); }, true});
  cases.push_back({"gather/zipf/fifth-on-gpu",
                   [](const std::string& device) { return time_zipf(device, kHostBytes / 5); },
                   true});
}

}  // namespace bench
