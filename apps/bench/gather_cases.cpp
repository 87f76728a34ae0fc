#include <random>

#include "case.hpp"

namespace bench {
namespace {

constexpr int64_t kTableBytes = int64_t{2} << 30;
constexpr int64_t kRequests = 1 << 20;

double time_gather(const std::string& device, int64_t row_bytes) {
  sw::Runtime runtime(configure(device));
  const int64_t width = row_bytes / 4;
  const int64_t rows = kTableBytes / row_bytes;
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::normal);
  std::mt19937_64 random(1);
  std::vector<int64_t> wanted(kRequests);
  for (int64_t& row : wanted) row = static_cast<int64_t>(random() % rows);
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {kRequests});
  runtime.upload(indices, wanted.data());
  const sw::Tensor output = runtime.allocate(sw::DType::f32, {kRequests, width});
  const sw::Op op = runtime.plan("gather_rows", {fill.make({rows, width}), indices}, {output});

  op.enqueue();
  for (const int64_t at : {int64_t{0}, kRequests / 3, kRequests - 1}) {
    const auto row = download<float>(runtime, output.rows(at, at + 1));
    for (int64_t i = 0; i < width; ++i)
      expect_near(row[i], fill.at(wanted[at] * width + i), 0, "a gathered value");
  }
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

}  // namespace

void add_gather_cases(std::vector<Case>& cases) {
  for (const int64_t bytes : {32, 100, 256, 2408}) {
    cases.push_back({sw::concat("gather/device/", bytes, "B"),
                     [=](const std::string& device) { return time_gather(device, bytes); }});
  }
}

}  // namespace bench
