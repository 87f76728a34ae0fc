#include "trial.hpp"

namespace bench {
namespace {

using sw::DType;

Timing time_statistics(const Trial& trial) {
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::normal);
  const Sizes sizes = trial.work.at("sizes");
  std::vector<sw::Tensor> inputs;
  inputs.reserve(sizes.size());
  for (const int64_t size : sizes) inputs.push_back(fill.make({size}, trial["offset"]));
  const sw::Tensor counts = runtime.allocate(DType::i64, {std::ssize(sizes), 4});
  const sw::Tensor values = runtime.allocate(DType::f32, {std::ssize(sizes), 4});
  const sw::Op op = runtime.plan("statistics", inputs, {counts, values});

  op.enqueue();
  const auto found = download(runtime, values);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double norm = std::sqrt(fill.sum_of_squares(sizes[i]));
    expect_near(found[4 * i + 3], norm, 1e-5 * norm, "a norm");
  }
  return trial.time_op(runtime, op, inputs);
}

// The output has the input's dtype, as PyTorch's has.
Timing time_reduce(const Trial& trial) {
  const int64_t rows = trial["rows"];
  const int64_t columns = trial["columns"];
  const bool down = trial["axis"] == 0;
  const std::string kind = trial.work.at("kind");
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::normal);
  const sw::Tensor input = fill.make({rows, columns}, trial["offset"]);
  const sw::Tensor output = runtime.allocate(trial.dtype(), {down ? columns : rows});
  const sw::Op op = runtime.plan("reduce", {input}, {output},
                                 sw::concat("{kind: ", kind, ", axes: ", trial["axis"], "}"));

  op.enqueue();
  std::map<std::string, double> last = {{"min", INFINITY}, {"max", -INFINITY}};
  double& sum = last["sum"];
  double& squares = last["l2"];
  double& least = last["min"];
  double& most = last["max"];
  const int64_t length = down ? rows : columns;
  for (int64_t i = 0; i < length; ++i) {
    const double value = fill.at(down ? (i + 1) * columns - 1 : (rows - 1) * columns + i);
    sum += value;
    squares += value * value;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  last["mean"] = sum / static_cast<double>(length);
  squares = std::sqrt(squares);
  expect_near(download(runtime, output.rows(output.count() - 1, output.count()))[0], last.at(kind),
              5e-3 * std::fabs(last.at(kind)) + 1e-3, "the last result");
  return trial.time_op(runtime, op, {input, output});
}

Timing time_cross_entropy(const Trial& trial) {
  const int64_t rows = trial["rows"];
  const int64_t classes = trial["classes"];
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::logits);
  const sw::Tensor logits = fill.make({rows, classes});
  const sw::Tensor labels = runtime.allocate(DType::i64, {rows});
  const sw::Tensor scale = runtime.allocate(DType::f32, {});
  const sw::Tensor gradient = runtime.allocate(trial.dtype(), {rows, classes});
  const auto factor = static_cast<float>(rows);
  runtime.upload(scale, &factor);
  const sw::Op op = runtime.plan("softmax_cross_entropy", {logits, labels, scale},
                                 {runtime.allocate(DType::f32, {}), gradient});

  op.enqueue();
  double sum = 0;
  for (int64_t i = 0; i < classes; ++i) sum += std::exp(fill.at((rows - 1) * classes + i));
  expect_near(download(runtime, gradient.rows(rows - 1, rows))[0],
              std::exp(fill.at((rows - 1) * classes)) / sum - 1, 5e-3, "a gradient");
  return trial.time_op(runtime, op, {logits, labels, gradient});
}

}  // namespace

void add_numerics_ops(TimedByOp& ops) {
  ops.insert({{"statistics", time_statistics},
              {"reduce", time_reduce},
              {"cross_entropy", time_cross_entropy}});
}

}  // namespace bench
