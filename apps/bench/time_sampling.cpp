#include <bit>

#include "case.hpp"

namespace bench {
namespace {

std::string size_name(int64_t size) {
  const bool as_power = size >= (1 << 20) && std::has_single_bit(static_cast<uint64_t>(size));
  return as_power ? sw::concat("2^", std::countr_zero(static_cast<uint64_t>(size)))
                  : sw::concat(size);
}

struct Shape {
  int64_t rows, categories, draws;

  std::string name() const {
    return sw::concat(rows, "x", size_name(categories), "/", size_name(draws));
  }
};

// Uniform weights that are drawn in proportion have a mean of 2/3 and a variance of 1/18. Without
// replacement the mean sinks a little, as the heavy ones are used up.
double time_checked(sw::Runtime& runtime, const sw::Op& op, const sw::Tensor& indices,
                    const RandomFill& weights, Shape shape, double sink = 0) {
  constexpr int64_t kEnough = 2000;
  double sum = 0;
  double count = 0;
  while (count < kEnough) {
    op.enqueue();
    const auto drawn = download<int64_t>(runtime, indices);
    for (int64_t i = 0; i < std::ssize(drawn); ++i)
      sum += weights.at(i / shape.draws * shape.categories + drawn[i]);
    count += static_cast<double>(drawn.size());
  }
  expect_near(sum / count, 2.0 / 3, 0.005 + sink + 5 / std::sqrt(18 * count),
              "the mean drawn weight");
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

double time_draws(const std::string& device, Shape shape, bool replaces) {
  sw::Runtime runtime(configure(device));
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::uniform);
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {shape.rows, shape.draws});
  const sw::Op op = runtime.plan("multinomial", {fill.make({shape.rows, shape.categories})},
                                 {indices}, replaces ? "replacement: true" : "replacement: false");
  return time_checked(
      runtime, op, indices, fill, shape,
      replaces ? 0 : static_cast<double>(shape.draws) / static_cast<double>(6 * shape.categories));
}

double time_prepared(const std::string& device, Shape shape, bool updates) {
  sw::Runtime runtime(configure(device));
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::uniform);
  const sw::Tensor weights = fill.make({shape.categories});
  const sw::Tensor sums = runtime.allocate(sw::DType::f64, {shape.categories / 15 + 16});
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {shape.draws});
  runtime.plan("prepare_weights", {weights}, {sums}).enqueue();
  const double time = time_checked(
      runtime, runtime.plan("draw_prepared", {weights, sums}, {indices}), indices, fill, shape);
  if (!updates) return time;
  const sw::Op update =
      runtime.plan("update_weights", {fill.make({shape.draws}), indices}, {weights, sums});
  return time_replays(runtime, [&](sw::Stream stream) { update.enqueue(stream); });
}

// The logits are normal with a deviation of 3.
double time_top_p(const std::string& device, int64_t rows) {
  constexpr int64_t kCategories = 128256;
  sw::Runtime runtime(configure(device));
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::logits);
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {rows, 1});
  const sw::Op op = runtime.plan("multinomial", {fill.make({rows, kCategories})}, {indices},
                                 "{replacement: true, logits: true, top_p: 0.9}");
  op.enqueue();
  const auto drawn = download<int64_t>(runtime, indices);
  for (int64_t row = 0; row < rows; ++row) {
    const double own = fill.at(row * kCategories + drawn[row]);
    double ahead = 0;
    double all = 0;
    for (int64_t i = row * kCategories; i < (row + 1) * kCategories; ++i) {
      all += std::exp(fill.at(i));
      if (fill.at(i) > own) ahead += std::exp(fill.at(i));
    }
    expect_near(ahead / all, 0.45, 0.4501, "the share of the weight that is ahead of a draw");
  }
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

}  // namespace

void add_sampling_cases(std::vector<Case>& cases) {
  using Device = const std::string&;
  for (const Shape shape : {Shape{1, 50257, 1},
                            {64, 128256, 1},
                            {1024, 128256, 1},
                            {4096, 1000, 64},
                            {1, 1 << 20, 1024},
                            {1, 1 << 20, 1 << 20},
                            {1, 1 << 24, 1 << 24},
                            {1024, 50257, 1}}) {
    cases.push_back({"multinomial/" + shape.name(),
                     [=](Device device) { return time_draws(device, shape, true); }});
  }
  for (const Shape shape : {Shape{1, 1 << 24, 4096},
                            {256, 50257, 64},
                            {65536, 64, 8},
                            {1, 1 << 20, 4096},
                            {1, 1 << 24, 1 << 20}}) {
    cases.push_back({"distinct/" + shape.name(),
                     [=](Device device) { return time_draws(device, shape, false); }});
  }
  for (const int64_t rows : {1, 64}) {
    cases.push_back({sw::concat("top-p/", rows, "x128256"),
                     [=](Device device) { return time_top_p(device, rows); }});
  }
  cases.push_back({"prepared/draw/2^20/256", [](Device device) {
                     return time_prepared(device, {1, 1 << 20, 256}, false);
                   }});
  cases.push_back({"prepared/update/2^20/256", [](Device device) {
                     return time_prepared(device, {1, 1 << 20, 256}, true);
                   }});
}

}  // namespace bench
