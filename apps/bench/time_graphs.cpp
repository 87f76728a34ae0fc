#include <random>

#include "trial.hpp"

namespace bench {
namespace {

using sw::DType;

sw::Tensor upload(sw::Runtime& runtime, const std::vector<int64_t>& values) {
  const sw::Tensor tensor = runtime.allocate(DType::i64, {std::ssize(values)});
  runtime.upload(tensor, values.data());
  return tensor;
}

// One hop, on a graph in which every node has `degree` neighbours: the nodes that follow it.
Timing time_neighbours(const Trial& trial) {
  const int64_t nodes = trial["nodes"];
  const int64_t degree = trial["degree"];
  const int64_t fanout = trial["fanout"];
  std::vector<int64_t> offsets(nodes + 1);
  std::vector<int64_t> neighbours(nodes * degree);
  std::vector<int64_t> seeds(trial["seeds"]);
  for (int64_t node = 0; node <= nodes; ++node) offsets[node] = node * degree;
  for (int64_t edge = 0; edge < nodes * degree; ++edge)
    neighbours[edge] = (edge / degree + edge % degree) % nodes;
  std::mt19937_64 random(1);
  for (int64_t& seed : seeds) seed = static_cast<int64_t>(random() % nodes);

  sw::Runtime runtime(trial.configure());
  const sw::Tensor tree = runtime.allocate(DType::i64, {trial["seeds"] * (1 + fanout)});
  const sw::Op op = runtime.plan(
      "sample_neighbours",
      {upload(runtime, offsets), upload(runtime, neighbours), upload(runtime, seeds)},
      {tree, runtime.allocate(DType::i32, {trial["seeds"]})}, sw::concat("fanout: ", fanout));
  op.enqueue();
  const auto child = static_cast<int64_t>(download(runtime, tree)[tree.count() - fanout]);
  const int64_t place = (child - seeds.back() + nodes) % nodes;
  expect_near(place < degree ? 1 : 0, 1, 0, "whether a child is a neighbour");
  Timing timing = trial.time_op(runtime, op, {});
  timing.bytes = NAN;
  return timing;
}

Timing time_tree_mean(const Trial& trial) {
  const int64_t parents = trial["parents"];
  const int64_t fanout = trial["fanout"];
  const int64_t width = trial["columns"];
  sw::Runtime runtime(trial.configure());
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::normal);
  const sw::Tensor rows = fill.make({parents * (1 + fanout), width}, trial["offset"]);
  const sw::Tensor joined = runtime.allocate(trial.dtype(), {parents, 2 * width});
  const sw::Op op =
      runtime.plan("tree_mean", {rows, upload(runtime, std::vector(parents, fanout))}, {joined});
  op.enqueue();
  double mean = 0;
  for (int64_t child = 0; child < fanout; ++child)
    mean += fill.at(rows.count() - 1 - child * width) / static_cast<double>(fanout);
  expect_near(download(runtime, joined.rows(parents - 1, parents)).back(), mean, 2e-2, "a mean");
  return trial.time_op(runtime, op, {rows, joined});
}

}  // namespace

void add_graph_ops(TimedByOp& ops) {
  ops.insert({{"neighbours", time_neighbours}, {"tree_mean", time_tree_mean}});
}

}  // namespace bench
