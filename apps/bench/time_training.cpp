#include <random>

#include "graphsage.hpp"
#include "mlp.hpp"
#include "steps.hpp"
#include "trial.hpp"

namespace bench {
namespace {

template <class T, class Distribution>
app::Array random_array(sw::DType dtype, const sw::Shape& shape, Distribution distribution) {
  std::mt19937_64 random(1);
  app::Array array = app::Array::zeros(dtype, shape);
  for (T& value : array.values<T>()) value = distribution(random);
  return array;
}

// As `stepwell train` runs them.
Timing time_steps(const Trial& trial, sw::Runtime& runtime, app::Model& model) {
  runtime.prepare();
  model.plan();
  const auto step = [&](sw::Stream stream) {
    runtime.begin_step(stream);
    model.forward_backward(stream);
    runtime.end_step(stream);
  };
  step(nullptr);
  expect_near(download(runtime, runtime.tensor("loss"))[0],
              std::log(model.encoding().classes.size()), 0.4, "the first loss");
  const double eager = trial.time(runtime, step);
  if (!runtime.device().is_cuda()) return {eager};
  const app::Steps steps(runtime, step, true);
  const auto several = [&](sw::Stream stream) { steps.enqueue(app::Steps::kInAGraph, stream); };
  return {trial.time(runtime, several) / app::Steps::kInAGraph, eager};
}

Timing time_mlp(const Trial& trial) {
  const Sizes widths = trial.work.at("widths");
  const int64_t rows = trial["rows"];
  sw::Config config = trial.configure(R"(
    prefetch: true
    hooks: [{type: sampler, mode: weighted}, gather, check_numerics,
            {type: clip_grad_norm, max_norm: 1}, adamw])");
  config.set("model.dtype", trial.work.at("dtype"));
  config.set("model.hidden", Work(Sizes(widths.begin() + 1, widths.end() - 1)).dump());
  const sw::Section options = config.section("model", app::kModelOptions);
  app::Dataset data;
  data.train.features =
      random_array<float>(sw::DType::f32, {rows, widths[0]}, std::normal_distribution<float>());
  data.weights =
      random_array<float>(sw::DType::f32, {rows}, std::uniform_real_distribution<float>());
  for (int64_t row = 0; row < rows; ++row)
    data.train.labels.push_back(static_cast<int32_t>(row % widths.back()));
  data.encoding.classes.resize(widths.back());

  sw::Runtime runtime(config);
  app::Mlp model(runtime, options, std::move(data), trial["batch"]);
  return time_steps(trial, runtime, model);
}

// The size of ogbn-products. Each end of an edge is node n u^2 for a uniform u, scattered by a
// multiplier, so the share of nodes with a degree above d falls as 1 / d^2.
app::Graph power_law_graph() {
  constexpr int64_t kNodes = 2'449'029;
  constexpr int64_t kEdges = 61'859'140;
  constexpr int64_t kScatter = 1'000'003;
  constexpr int32_t kTrainingNodes = 196'615;
  constexpr int kProductClasses = 47;
  std::mt19937_64 random(1);
  std::vector<int64_t> ends(2 * kEdges);
  for (int64_t& node : ends) {
    const double u = static_cast<double>(random() >> 11) * 0x1p-53;
    node = static_cast<int64_t>(u * u * kNodes) * kScatter % kNodes;
  }
  app::Graph graph;
  graph.adjacency = app::make_adjacency(ends, kNodes, false);
  graph.features = random_array<float>(sw::DType::f32, {kNodes, 100},
                                       std::uniform_real_distribution<float>(-1, 1));
  for (int32_t node = 0; node < kTrainingNodes; ++node) {
    graph.train.numbers.push_back(node);
    graph.train.labels.push_back(node % kProductClasses);
  }
  graph.encoding.classes.resize(kProductClasses);
  return graph;
}

Timing time_graphsage(const Trial& trial) {
  sw::Config config = trial.configure(R"(
    model: {hidden: [256, 256], dropout: 0.5, dtype: bf16}
    hooks: [{type: sampler, mode: shuffled}, gather, {type: neighbours, fanout: [15, 10, 5]},
            {type: gather, name: features, from: node, to: tree, indices: tree.nodes, padded: true,
             dtype: bf16},
            check_numerics, adam])");
  config.set("tables.gpu_memory", trial.work.at("gpu_memory"));
  config.set("prefetch", trial["prefetch"] != 0 ? "true" : "false");
  const sw::Section options = config.section("model", app::kModelOptions);
  const sw::Section data = config.section("data", app::kDataOptions);
  sw::Runtime runtime(config);
  static const app::Graph kGraph = power_law_graph();
  app::GraphSage model(runtime, options, data, kGraph, 1024);
  return time_steps(trial, runtime, model);
}

}  // namespace

void add_training_ops(TimedByOp& ops) {
  ops.insert({{"train", time_mlp}, {"graphsage", time_graphsage}});
}

}  // namespace bench
