#include "case.hpp"

namespace bench {
namespace {

using sw::DType;

double time_statistics(const std::string& device, DType dtype, const std::vector<int64_t>& sizes) {
  sw::Runtime runtime(configure(device));
  const RandomFill fill(runtime, dtype, RandomFill::Kind::normal);
  std::vector<sw::Tensor> inputs;
  inputs.reserve(sizes.size());
  for (const int64_t size : sizes) inputs.push_back(fill.make({size}));
  const sw::Tensor counts = runtime.allocate(DType::i64, {std::ssize(sizes), 4});
  const sw::Tensor values = runtime.allocate(DType::f32, {std::ssize(sizes), 4});
  const sw::Op op = runtime.plan("statistics", inputs, {counts, values});

  op.enqueue();
  const auto found = download<float>(runtime, values);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double norm = std::sqrt(fill.sum_of_squares(sizes[i]));
    expect_near(found[4 * i + 3], norm, 1e-5 * norm, "a norm");
  }
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

// The output has the input's dtype, as torch.sum's has.
double time_sum(const std::string& device, int64_t rows, int64_t columns, int axis) {
  sw::Runtime runtime(configure(device));
  const RandomFill fill(runtime, DType::f16, RandomFill::Kind::normal);
  const sw::Tensor sums = runtime.allocate(DType::f16, {axis == 0 ? columns : rows});
  const sw::Op op = runtime.plan("reduce", {fill.make({rows, columns})}, {sums},
                                 sw::concat("{kind: sum, axes: ", axis, "}"));

  op.enqueue();
  double last = 0;
  for (int64_t i = 0; i < (axis == 0 ? rows : columns); ++i) {
    last += fill.at(axis == 0 ? (i + 1) * columns - 1 : (rows - 1) * columns + i);
  }
  const float found =
      download<sw::Float16>(runtime, sums.rows(sums.count() - 1, sums.count()))[0].value();
  expect_near(found, sw::Float16::nearest(static_cast<float>(last)).value(), 1e-3 * std::fabs(last),
              "the last sum");
  return time_replays(runtime, [&](sw::Stream stream) { op.enqueue(stream); });
}

}  // namespace

void add_numerics_cases(std::vector<Case>& cases) {
  const auto add_statistics = [&](DType dtype, const std::string& name,
                                  const std::vector<int64_t>& sizes) {
    cases.push_back({sw::concat("stats/", dtype, "/", name), [=](const std::string& device) {
                       return time_statistics(device, dtype, sizes);
                     }});
  };
  add_statistics(DType::f32, "2^28", {1 << 28});
  add_statistics(DType::f32, "2^27", {1 << 27});
  add_statistics(DType::bf16, "2^28", {1 << 28});
  add_statistics(DType::bf16, "2^16", {1 << 16});
  std::vector<int64_t> twice;
  for (const int64_t size : model_sizes("gpt2")) twice.insert(twice.end(), 2, size);
  add_statistics(DType::bf16, "gpt2-weights-and-gradients", twice);

  cases.push_back({"sum/f16/536868864",
                   [](const std::string& device) { return time_sum(device, 1, 536868864, 1); }});
  constexpr int64_t kSums[][3] = {{524286, 1024, 0}, {76695552, 7, 0},  {33554304, 16, 1},
                                  {76695552, 7, 1},  {536001, 1001, 0}, {536001, 1001, 1},
                                  {5360001, 100, 1}, {5, 100000001, 0}};
  for (const auto& sum : kSums) {
    cases.push_back({sw::concat("sum/f16/", sum[0], "x", sum[1], "/axis", sum[2]),
                     [=](const std::string& device) {
                       return time_sum(device, sum[0], sum[1], static_cast<int>(sum[2]));
                     }});
  }
}

}  // namespace bench
