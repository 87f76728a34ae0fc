#include <random>

#include "case.hpp"
#include "graphsage.hpp"
#include "mlp.hpp"

namespace bench {
namespace {

constexpr int64_t kRows = 60000;
constexpr int64_t kFeatures = 784;
constexpr int kClasses = 10;
constexpr int64_t kBatch = 256;

template <class T, class Distribution>
app::Array random_array(sw::DType dtype, const sw::Shape& shape, Distribution distribution) {
  std::mt19937_64 random(1);
  app::Array array = app::Array::zeros(dtype, shape);
  for (T& value : array.values<T>()) value = distribution(random);
  return array;
}

double time_steps(sw::Runtime& runtime, app::Model& model, int classes) {
  runtime.prepare();
  model.plan();
  const auto step = [&](sw::Stream stream) {
    runtime.begin_step(stream);
    model.forward_backward(stream);
    runtime.end_step(stream);
  };
  step(nullptr);
  expect_near(download<float>(runtime, runtime.tensor("loss"))[0], std::log(classes), 0.1,
              "the first loss");
  return time_replays(runtime, step);
}

double time_mlp(const std::string& device, const std::string& dtype) {
  sw::Config config = configure(device, R"(
    hooks: [{type: sampler, mode: weighted}, gather, check_numerics,
            {type: clip_grad_norm, max_norm: 1}, adamw])");
  config.set("model.dtype", dtype);
  const sw::Section options = config.section("model", app::kModelOptions);
  app::Dataset data;
  data.train.features =
      random_array<float>(sw::DType::f32, {kRows, kFeatures}, std::normal_distribution<float>());
  data.weights =
      random_array<float>(sw::DType::f32, {kRows}, std::uniform_real_distribution<float>());
  for (int row = 0; row < kRows; ++row) data.train.labels.push_back(row % kClasses);
  for (int label = 0; label < kClasses; ++label) data.classes.push_back(label);

  sw::Runtime runtime(config);
  app::Mlp model(runtime, options, std::move(data), kBatch);
  return time_steps(runtime, model, kClasses);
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
  graph.classes.resize(kProductClasses);
  return graph;
}

double time_graphsage(const std::string& device, const std::string& gpu_memory, bool prefetch) {
  sw::Config config = configure(device, R"(
    model: {hidden: [256, 256], dropout: 0.5, dtype: bf16}
    hooks: [{type: sampler, mode: shuffled}, gather, {type: neighbours, fanout: [15, 10, 5]},
            {type: gather, name: features, from: node, to: tree, indices: tree.nodes, padded: true,
             dtype: bf16},
            check_numerics, adam])");
  config.set("tables.gpu_memory", gpu_memory);
  config.set("prefetch", prefetch ? "true" : "false");
  const sw::Section options = config.section("model", app::kModelOptions);
  const sw::Section data = config.section("data", app::kDataOptions);
  sw::Runtime runtime(config);
  app::Graph graph = power_law_graph();
  const int classes = static_cast<int>(graph.classes.size());
  app::GraphSage model(runtime, options, data, std::move(graph), 1024);
  return time_steps(runtime, model, classes);
}

}  // namespace

void add_training_cases(std::vector<Case>& cases) {
  cases.push_back(
      {"train/mlp", [](const std::string& device) { return time_mlp(device, "bf16"); }});
  cases.push_back(
      {"train-f32/mlp", [](const std::string& device) { return time_mlp(device, "f32"); }});
  const auto add_sage = [&](const char* name, const char* gpu_memory, bool prefetch) {
    cases.push_back(
        {name,
         [=](const std::string& device) { return time_graphsage(device, gpu_memory, prefetch); },
         true});
  };
  add_sage("graphsage/host", "0", true);
  add_sage("graphsage/host-no-prefetch", "0", false);
  add_sage("graphsage/fifth-on-gpu", "98MB", true);
  add_sage("graphsage/gpu", "auto", true);
}

}  // namespace bench
