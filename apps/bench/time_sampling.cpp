#include "trial.hpp"

namespace bench {
namespace {

using sw::DType;

// The mean of the weights that are drawn must be what their shares give. Without replacement that
// holds for each row's first draw.
void check_draws(sw::Runtime& runtime, const sw::Op& op, const sw::Tensor& indices,
                 const RandomFill& weights, const Trial& trial) {
  constexpr int kRounds = 20;
  const int64_t categories = trial["categories"];
  const int64_t rows = std::min(trial["rows"], sw::ceil_div(int64_t{1} << 20, categories));
  const int64_t draws = trial["draws"];
  const int64_t used = trial.work.at("op") == "distinct" ? 1 : draws;
  double expected = 0;
  for (int64_t row = 0; row < rows; ++row) {
    double sum = 0;
    double squares = 0;
    for (int64_t i = row * categories; i < (row + 1) * categories; ++i) {
      sum += weights.at(i);
      squares += weights.at(i) * weights.at(i);
    }
    expected += squares / sum / static_cast<double>(rows);
  }
  double sum = 0;
  double count = 0;
  for (int round = 0; round < kRounds && count < 2000; ++round) {
    op.enqueue();
    const auto drawn = download(runtime, indices.reshaped({indices.count()}).rows(0, rows * draws));
    for (int64_t i = 0; i < rows * used; ++i, ++count) {
      const int64_t row = i / used;
      sum += weights.at(row * categories + static_cast<int64_t>(drawn[row * draws + i % used]));
    }
  }
  expect_near(sum / count, expected, 1.5 / std::sqrt(count), "the mean drawn weight");
}

Timing time_draws(const Trial& trial) {
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::uniform);
  const sw::Tensor weights = fill.make({trial["rows"], trial["categories"]}, trial["offset"]);
  const sw::Tensor indices = runtime.allocate(DType::i64, {trial["rows"], trial["draws"]});
  const bool distinct = trial.work.at("op") == "distinct";
  const sw::Op op = runtime.plan("multinomial", {weights}, {indices},
                                 distinct ? "replacement: false" : "replacement: true");
  check_draws(runtime, op, indices, fill, trial);
  return trial.time_op(runtime, op, {weights, indices});
}

Timing time_prepared(const Trial& trial) {
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, DType::f32, RandomFill::Kind::uniform);
  const sw::Tensor weights = fill.make({trial["categories"]});
  const sw::Tensor sums = runtime.allocate(DType::f64, {trial["categories"] / 15 + 16});
  const sw::Tensor indices = runtime.allocate(DType::i64, {trial["draws"]});
  runtime.plan("prepare_weights", {weights}, {sums}).enqueue();
  sw::Op op = runtime.plan("draw_prepared", {weights, sums}, {indices});
  check_draws(runtime, op, indices, fill, trial);
  if (trial.work.at("op") == "update-prepared")
    op = runtime.plan("update_weights", {fill.make({trial["draws"]}), indices}, {weights, sums});
  return trial.time_op(runtime, op, {indices});
}

// The logits are normal with a deviation of 3.
Timing time_top_p(const Trial& trial) {
  const int64_t categories = trial["categories"];
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::logits);
  const sw::Tensor logits = fill.make({trial["rows"], categories}, trial["offset"]);
  const sw::Tensor indices = runtime.allocate(DType::i64, {trial["rows"], 1});
  const sw::Op op = runtime.plan("multinomial", {logits}, {indices},
                                 "{replacement: true, logits: true, top_p: 0.9}");
  op.enqueue();
  const auto drawn = download(runtime, indices);
  for (int64_t row = 0; row < trial["rows"] && row * categories < 1 << 22; ++row) {
    const double own = fill.at(row * categories + static_cast<int64_t>(drawn[row]));
    double ahead = 0;
    double all = 0;
    for (int64_t i = row * categories; i < (row + 1) * categories; ++i) {
      const double weight = std::exp(fill.at(i));
      all += weight;
      if (fill.at(i) > own) ahead += weight;
    }
    expect_near(ahead / all, 0.45, 0.4501, "the share of the weight that is ahead of a draw");
  }
  return trial.time_op(runtime, op, {logits, indices});
}

Timing time_fill(const Trial& trial) {
  const std::string name = trial.work.at("op");
  sw::Runtime runtime(trial.configure());
  const sw::Tensor output = runtime.allocate(trial.dtype(), {trial["offset"] + trial["count"]})
                                .rows(trial["offset"], trial["offset"] + trial["count"]);
  const sw::Op op = runtime.plan(name, {}, {output}, name == "dropout_mask" ? "p: 0.5" : "");
  op.enqueue();
  const auto values = download(runtime, output.rows(0, std::min<int64_t>(output.count(), 10'000)));
  const auto count = static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double expected = name == "uniform" ? 1.0 / 3 : name == "normal" ? 1 : 2;
  expect_near(squares / count, expected, expected * 8 / std::sqrt(count), "the mean square");
  return trial.time_op(runtime, op, {output});
}

}  // namespace

void add_sampling_ops(TimedByOp& ops) {
  ops.insert({{"multinomial", time_draws},
              {"distinct", time_draws},
              {"top-p", time_top_p},
              {"draw-prepared", time_prepared},
              {"update-prepared", time_prepared},
              {"uniform", time_fill},
              {"normal", time_fill},
              {"dropout_mask", time_fill}});
}

}  // namespace bench
