#include "graphsage.hpp"

#include <fmt/format.h>

#include <numeric>

#include "scorer.hpp"

namespace app {
namespace {

using sw::DType;
using sw::Tensor;

constexpr int64_t kValuesAtOnce = 1 << 25;  // When testing.

}  // namespace

GraphSage::GraphSage(sw::Runtime& runtime, const sw::Section& options, const sw::Section& data,
                     Graph graph, int64_t batch_size)
    : Model(runtime, options), graph_(std::move(graph)), dropout_(options["dropout"].number()) {
  const Adjacency adjacency = std::move(graph_.adjacency);
  const sw::Placement edges_at{.gpu_bytes = data["edges_on_host"].flag() ? 0 : INT64_MAX};
  runtime.add_table("graph.offsets", runtime.make_table(tensor_of(adjacency.offsets), edges_at));
  runtime.add_table("graph.neighbours",
                    runtime.make_table(tensor_of(adjacency.neighbours), edges_at));
  // Rounding them now gives the same values, with half of the bytes to keep and to move.
  const Array features = Array(std::move(graph_.features)).converted(dtype_);
  const auto counts = read_row_counts(data);
  features_ = runtime.make_table(features.tensor(),
                                 counts ? sw::Placement{.counts = counts->tensor()}
                                        : sw::Placement{.offsets = tensor_of(adjacency.offsets)});
  runtime.add_table("node.features", features_);
  runtime.add_table("data.nodes", upload(tensor_of(graph_.train.numbers)));
  runtime.add_table("data.labels", upload(tensor_of(graph_.train.labels)));
  runtime.add_tensor("batch.nodes", runtime.allocate(DType::i32, {batch_size}));
  add_layers("sage", options, features_.size(1), std::ssize(graph_.encoding.classes), 2);
}

std::string GraphSage::layer_options(size_t layer) const {
  return fmt::format("activate_last: {}", layer + 1 < layers_.size());
}

void GraphSage::plan() {
  const auto counts_of = [](size_t hop) { return fmt::format("tree.counts{}", hop); };
  const size_t hops = layers_.size();
  sw::require(runtime_.has_tensor("tree.features") && runtime_.has_tensor("batch.labels"),
              "nothing fills the tree; list the hooks as configs/graphsage.yaml does");
  sw::require(runtime_.has_tensor(counts_of(hops)) && !runtime_.has_tensor(counts_of(hops + 1)),
              "model.hidden makes ", hops, " layers, so the hook 'neighbours' needs ", hops,
              " numbers in 'fanout'");

  struct Saved {
    std::vector<Tensor> of_mean;  // Its inputs.
    Tensor joined, output;
  };
  std::vector<Saved> saved;
  const std::string drop = fmt::format("p: {}", dropout_);
  Tensor rows = runtime_.tensor("tree.features");
  for (size_t i = 0; i < hops; ++i) {
    const Layer& layer = layers_[i];
    const Tensor counts = runtime_.tensor(counts_of(hops - i));
    Saved& kept = saved.emplace_back(
        Saved{{rows, counts},
              runtime_.allocate(dtype_, {counts.count(), layer.weight.size(1)}),
              runtime_.allocate(dtype_, {counts.count(), layer.weight.size(0)})});
    if (i > 0 && dropout_ > 0) {
      kept.of_mean.push_back(runtime_.allocate(DType::u8, rows.shape()));
      step_.push_back(runtime_.plan("dropout_mask", {}, {kept.of_mean.back()},
                                    fmt::format("{{{}, name: dropout{}}}", drop, i)));
    }
    step_.push_back(runtime_.plan("tree_mean", kept.of_mean, {kept.joined}, drop));
    step_.push_back(runtime_.plan("dense_forward", {kept.joined, layer.weight, layer.bias},
                                  {kept.output}, layer_options(i)));
    rows = kept.output;
  }

  Tensor gradient = runtime_.allocate(dtype_, rows.shape());
  step_.push_back(
      runtime_.plan("softmax_cross_entropy",
                    {rows, runtime_.tensor("batch.labels"), runtime_.tensor("loss_scale")},
                    {runtime_.tensor("loss"), gradient}));
  for (size_t i = hops; i-- > 0;) {
    auto& [of_mean, joined, output] = saved[i];
    std::vector<Tensor> gradients = {layers_[i].weight_gradient, layers_[i].bias_gradient};
    if (i > 0) gradients.push_back(runtime_.allocate(dtype_, joined.shape()));
    step_.push_back(runtime_.plan("dense_backward", {joined, layers_[i].weight, output, gradient},
                                  gradients, layer_options(i)));
    if (i == 0) break;
    gradient = runtime_.allocate(dtype_, of_mean[0].shape());
    of_mean[0] = gradients.back();
    step_.push_back(runtime_.plan("tree_mean_backward", of_mean, {gradient}, drop));
  }
}

// In host memory, unless the GPU had room for all of the features.
sw::Table GraphSage::allocate_for_all_nodes(int64_t width) const {
  const sw::Device place =
      features_.memory() == sw::Memory::device ? runtime_.device() : sw::Device{};
  return runtime_.allocate_table(dtype_, {width}, {{features_.size(0), place}});
}

// A layer at a time, for every node.
double GraphSage::test_accuracy() {
  const int64_t nodes = features_.size(0);
  int64_t widest = 0;
  for (const Layer& layer : layers_)
    widest = std::max({widest, layer.weight.size(0), layer.weight.size(1)});
  const int64_t piece = std::clamp<int64_t>(kValuesAtOnce / widest, 1, nodes);
  const auto in_pieces = [&](const auto& body) {
    for (int64_t first = 0; first < nodes; first += piece) {
      body(std::min(first, nodes - piece));  // The last overlaps, so that all have one shape.
    }
  };

  sw::Table rows = allocate_for_all_nodes(features_.size(1));
  std::vector<int64_t> numbers(piece);
  if (test_room_.empty()) {
    test_room_ = {runtime_.allocate(DType::i64, {piece}),
                  runtime_.allocate(dtype_, {piece * widest}),
                  runtime_.allocate(dtype_, {piece * widest})};
  }
  const Tensor wanted = test_room_[0];
  const auto room = [&](int which, int64_t width) {
    return test_room_[which].rows(0, piece * width).reshaped({piece, width});
  };
  in_pieces([&](int64_t first) {
    std::ranges::iota(numbers, first);
    runtime_.upload(wanted, numbers.data());
    const sw::Op gather =
        runtime_.plan("gather_rows", {features_, wanted}, {rows.rows(first, first + piece)});
    gather.enqueue();
    runtime_.synchronize();
  });
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = layers_[i];
    const sw::Table next = allocate_for_all_nodes(layer.weight.size(0));
    const Tensor joined = room(1, layer.weight.size(1));
    const Tensor output = room(2, layer.weight.size(0));
    const sw::Op dense = runtime_.plan("dense_forward", {joined, layer.weight, layer.bias},
                                       {output}, layer_options(i));
    in_pieces([&](int64_t first) {
      const sw::Op mean = runtime_.plan(
          "graph_mean",
          {rows, runtime_.tensor("graph.offsets"), runtime_.tensor("graph.neighbours")}, {joined},
          fmt::format("first: {}", first));
      mean.enqueue();
      dense.enqueue();
      runtime_.copy(next.rows(first, first + piece), output);
      runtime_.synchronize();
    });
    rows = next;
  }

  const Array logits = download_floats(runtime_, rows);
  const auto& [tested, labels] = graph_.test;
  double correct = 0;
  for (size_t i = 0; i < tested.size(); ++i)
    correct += best_class(logits.row<float>(tested[i])) == labels[i] ? 1 : 0;
  return correct / static_cast<double>(tested.size());
}

std::string GraphSage::describe_data() const {
  return fmt::format(
      "{} training nodes of {}, with {} neighbours in all and {} features in {} classes",
      graph_.train.numbers.size(), features_.size(0), runtime_.tensor("graph.neighbours").count(),
      features_.size(1), graph_.encoding.classes.size());
}

}  // namespace app
