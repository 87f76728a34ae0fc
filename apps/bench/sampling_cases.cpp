#include <bit>

#include "case.hpp"

namespace bench {
namespace {

std::string size_name(int64_t size) {
  const bool as_power = size >= (1 << 20) && std::has_single_bit(static_cast<uint64_t>(size));
  return as_power ? sw::concat("2^", std::countr_zero(static_cast<uint64_t>(size)))
                  : sw::concat(size);
}

double time_draws(const std::string& device, int64_t rows, int64_t categories, int64_t draws) {
  sw::Runtime runtime(configure(device));
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::uniform);
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {rows, draws});
  const sw::Op op =
      runtime.plan("multinomial", {fill.make({rows, categories})}, {indices}, "replacement: true");

  // Uniform weights that are drawn in proportion have a mean of 2/3 and a variance of 1/18.
  constexpr int64_t kEnough = 2000;
  double sum = 0;
  double count = 0;
  while (count < kEnough) {
    op.enqueue();
    const auto drawn = download<int64_t>(runtime, indices);
    for (int64_t i = 0; i < rows * draws; ++i) sum += fill.at(i / draws * categories + drawn[i]);
    count += static_cast<double>(drawn.size());
  }
  expect_near(sum / count, 2.0 / 3, 0.01 + 5 / std::sqrt(18 * count), "the mean drawn weight");
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

}  // namespace

void add_sampling_cases(std::vector<Case>& cases) {
  constexpr int64_t kShapes[][3] = {{1, 50257, 1},        {64, 128256, 1},    {1024, 128256, 1},
                                    {4096, 1000, 64},     {1, 1 << 20, 1024}, {1, 1 << 20, 1 << 20},
                                    {1, 1 << 24, 1 << 24}};
  for (const auto& shape : kShapes) {
    cases.push_back(
        {sw::concat("multinomial/", shape[0], "x", size_name(shape[1]), "/", size_name(shape[2])),
         [=](const std::string& device) {
           return time_draws(device, shape[0], shape[1], shape[2]);
         }});
  }
}

}  // namespace bench
