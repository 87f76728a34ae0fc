#include <random>

#include "trial.hpp"

namespace bench {
namespace {

Timing time_requests(const Trial& trial, sw::Runtime& runtime, const sw::Tensor& table,
                     const RandomFill& fill, const std::vector<int64_t>& wanted) {
  const int64_t width = table.size(1);
  const int64_t requests = std::ssize(wanted);
  const sw::Tensor indices = runtime.allocate(sw::DType::i64, {requests});
  runtime.upload(indices, wanted.data());
  const sw::Tensor output = runtime.allocate(table.dtype(), {requests, width});
  const sw::Op op = runtime.plan("gather_rows", {table, indices}, {output});

  op.enqueue();
  for (int64_t at = requests - 1; at >= 0; at -= sw::ceil_div(requests, 64)) {
    const auto row = download(runtime, output.rows(at, at + 1));
    for (int64_t i = 0; i < width; ++i)
      expect_near(row[i], fill.at(wanted[at] * width + i), 0, "a gathered value");
  }
  // From the host, only the bytes that cross the bus count.
  return table.memory() == sw::Memory::device || !runtime.device().is_cuda()
             ? trial.time_op(runtime, op, {indices, output, output})
             : trial.time_op(runtime, op, {output});
}

Timing time_uniform(const Trial& trial) {
  sw::Runtime runtime(trial.configure());
  const int64_t rows = trial["rows"];
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::normal);
  std::mt19937_64 random(1);
  std::vector<int64_t> wanted(trial["requests"]);
  for (int64_t& row : wanted) row = static_cast<int64_t>(random() % rows);
  if (trial["on_host"] == 0) {
    return time_requests(trial, runtime, fill.make({rows, trial["columns"]}, trial["offset"]), fill,
                         wanted);
  }
  const sw::Table table =
      runtime.allocate_table(trial.dtype(), {trial["columns"]}, {{rows, sw::Device{}}});
  fill.write(table);
  return time_requests(trial, runtime, table, fill, wanted);
}

// The row of rank r is wanted in proportion to 1 / r, and ranks are scattered over the table.
Timing time_zipf(const Trial& trial) {
  constexpr int64_t kWidth = 64;
  constexpr int64_t kRows = (int64_t{8} << 30) / (4 * kWidth);
  constexpr int64_t kScatter = 20'737'901;
  sw::Runtime runtime(trial.configure());
  std::vector<double> counts(kRows);
  for (int64_t rank = 0; rank < kRows; ++rank)
    counts[rank * kScatter % kRows] = 1 / static_cast<double>(rank + 1);
  std::mt19937_64 random(1);
  std::discrete_distribution<int64_t> zipf(counts.begin(), counts.end());
  std::vector<int64_t> wanted(1 << 20);
  for (int64_t& row : wanted) row = zipf(random);

  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::normal);
  const auto values = std::make_unique_for_overwrite<float[]>(kRows * kWidth);
  const sw::Tensor array(values.get(), sw::DType::f32, {kRows, kWidth}, sw::Memory::host);
  fill.write(array);
  const sw::Tensor heat(counts.data(), sw::DType::f64, {kRows}, sw::Memory::host);
  const sw::Table table =
      runtime.make_table(array, {.counts = heat, .gpu_bytes = trial["gpu_bytes"]});
  Timing timing = time_requests(trial, runtime, table, fill, wanted);
  timing.bytes = NAN;  // Repeated rows cross once.
  return timing;
}

// The hardware's limit: a copy by the driver, or on the CPU by every thread.
Timing time_memcpy(const Trial& trial) {
  sw::Runtime runtime(trial.configure());
  const sw::Shape shape = {trial["bytes"] / 4};
  const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::normal);
  const sw::Tensor to = runtime.allocate(sw::DType::f32, shape);
  const bool on_host = trial["on_host"] != 0;
  const sw::Table from = runtime.allocate_table(
      sw::DType::f32, {}, {{shape[0], on_host ? sw::Device{} : runtime.device()}});
  fill.write(from);
  if (!runtime.device().is_cuda())
    return trial.time_op(runtime, runtime.plan("copy", {from}, {to}), {from, to});
  return {trial.time(runtime, [&](sw::Stream stream) { runtime.copy(to, from, stream); }), NAN,
          static_cast<double>(to.bytes()) * (on_host ? 1 : 2)};
}

}  // namespace

void add_gather_ops(TimedByOp& ops) {
  ops.insert({{"gather", time_uniform}, {"zipf", time_zipf}, {"memcpy", time_memcpy}});
}

}  // namespace bench
