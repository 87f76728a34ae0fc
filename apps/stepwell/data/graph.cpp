#include "data/graph.hpp"

#include <fmt/format.h>

#include <numeric>

#include "data/csv.hpp"
#include "data/dataset.hpp"
#include "data/labels.hpp"

namespace app {
namespace {

namespace fs = std::filesystem;
using sw::DType;
using sw::require;

fs::path find_csv(const fs::path& folder, const std::string& stem) {
  const fs::path plain = folder / (stem + ".csv");
  const fs::path zipped = folder / (stem + ".csv.gz");
  require(!fs::exists(plain) || !fs::exists(zipped), "there are both ", plain.string(), " and ",
          zipped.string(), "; remove one");
  return fs::exists(plain) ? plain : zipped;
}

Array read_integers(const fs::path& file, int64_t columns) {
  Array array = read_csv(file, DType::i64, {});
  require(array.shape[1] == columns || array.count() == 0, file.string(), " must have ", columns,
          " a row, not ", array.shape[1], " numbers");
  return array;
}

Array read_nodes(const fs::path& file, int64_t columns, int64_t nodes) {
  Array array = read_integers(file, columns);
  const auto values = array.values<int64_t>();
  const auto bad = std::ranges::find_if(values, [&](int64_t x) { return x < 0 || x >= nodes; });
  if (bad == values.end()) return array;
  sw::refuse(file.string(), ": row ", (bad - values.begin()) / columns + 1, " has the node ", *bad,
             ", but the features are for nodes 0 to ", nodes - 1);
}

fs::path find_split(const fs::path& splits, const sw::Value& name) {
  if (name.present()) return splits / name.string();
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(splits, ignored)) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  require(!names.empty(), splits.string(), " has no folder with train.csv.gz and test.csv.gz");
  require(names.size() == 1, splits.string(), " has ", fmt::to_string(fmt::join(names, ", ")),
          "; pick one with data.split");
  return splits / names[0];
}

}  // namespace

Adjacency make_adjacency(std::span<const int64_t> edges, int64_t nodes, bool directed) {
  const auto for_each_edge = [&](const auto& body) {
    for (size_t i = 0; i < edges.size(); i += 2) {
      body(edges[i], edges[i + 1]);
      if (!directed && edges[i] != edges[i + 1]) body(edges[i + 1], edges[i]);
    }
  };
  Adjacency graph{std::vector<int64_t>(nodes + 1), {}};
  for_each_edge([&](int64_t, int64_t target) { ++graph.offsets[target + 1]; });
  std::partial_sum(graph.offsets.begin(), graph.offsets.end(), graph.offsets.begin());
  graph.neighbours.resize(graph.offsets.back());
  std::vector<int64_t> next = graph.offsets;
  for_each_edge([&](int64_t source, int64_t target) {
    graph.neighbours[next[target]++] = static_cast<int32_t>(source);
  });
  return graph;
}

Graph read_graph(const sw::Section& data) {
  const fs::path folder = data["graph"].string();
  require(fs::is_directory(folder / "raw"), "data.graph: ", folder.string(),
          " has no folder 'raw'; docs/graphs.md says where to get a graph, and its layout");
  Graph graph;
  const fs::path features_file = find_csv(folder / "raw", "node-feat");
  graph.features = read_csv(features_file, DType::f32, csv_options(data));
  const int64_t nodes = graph.features.shape[0];
  require(nodes > 0 && nodes <= INT32_MAX, features_file.string(),
          " must have from 1 to 2^31 - 1 rows");
  graph.encoding.scale = data["scale"].number();
  const auto scale = static_cast<float>(graph.encoding.scale);
  for (float& value : graph.features.values<float>()) value *= scale;
  graph.adjacency =
      make_adjacency(read_nodes(find_csv(folder / "raw", "edge"), 2, nodes).values<int64_t>(),
                     nodes, data["directed"].flag());

  const fs::path labels_file = find_csv(folder / "raw", "node-label");
  const Labels labels = Labels::of(read_integers(labels_file, 1), labels_file);
  require(labels.rows() == nodes, labels_file.string(), " has ", labels.rows(), " rows, but ",
          features_file.string(), " has ", nodes);
  // Graphs may have classes that only their test nodes are in.
  graph.encoding.classes = labels.classes();
  const auto numbered = labels.numbered(graph.encoding.classes);
  const fs::path split = find_split(folder / "split", data["split"]);
  for (const auto& [stem, part] : {std::pair{"train", &graph.train}, {"test", &graph.test}}) {
    const Array members = read_nodes(find_csv(split, stem), 1, nodes);
    require(members.count() > 0, find_csv(split, stem).string(), " has no nodes");
    for (const int64_t node : members.values<int64_t>()) {
      part->numbers.push_back(static_cast<int32_t>(node));
      part->labels.push_back(numbered[node]);
    }
  }
  return graph;
}

}  // namespace app
