#include <random>

#include "apps/workspace.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(GraphSage);

// Three communities. A node's own features are mostly noise, so only its neighbours tell its class.
void write_graph(const Workspace& space) {
  constexpr int kNodes = 600;
  std::mt19937 random(1);
  std::normal_distribution<double> noise;
  std::map<std::string, std::string> files;
  for (int node = 0; node < kNodes; ++node) {
    for (int i = 0; i < 3; ++i)
      files["raw/node-feat"] +=
          sw::concat(noise(random) + (node % 3 == i ? 0.6 : 0), i < 2 ? "," : "\r\n");
    for (int i = 0; i < 5 && node != 0; ++i)
      files["raw/edge"] +=
          sw::concat(node, ",", (1 + random() % (kNodes / 3 - 1)) * 3 + node % 3, "\n");
    files["raw/node-label"] += sw::concat(node % 3 * 5, "\n");
    files[node < 200 ? "split/only/train" : "split/only/test"] += sw::concat(node, "\n");
  }
  for (const auto& [name, text] : files) space.write("graph/" + name + ".csv", text);
  space.write("configs/run.yaml", R"(
hooks: [{type: sampler, mode: shuffled}, gather, {type: neighbours, fanout: [5, 4]},
        {type: gather, name: features, from: node, to: tree, indices: tree.nodes, padded: true},
        check_numerics, {type: adam, lr: 0.01}]
data: {graph: ../graph}
model: {type: graphsage, hidden: [16], dropout: 0.2}
train: {steps: 150, batch_size: 64}
device: )" + GraphSage::GetParam());
}

TEST_P(GraphSage, LearnsFromNeighboursWithTheSameBitsWhereverItsDataIs) {
  const Workspace space(GetParam());
  write_graph(space);
  ASSERT_THAT(space.train("plain", {"--set", "train.graph=false"}), Exits(0, ""));
  EXPECT_GT(space.summary("plain")["test_accuracy"], 0.9);
  ASSERT_THAT(space.train("spread", {"--set", "prefetch=true", "--set", "tables.gpu_memory=2KB",
                                     "--set", "data.edges_on_host=true"}),
              Exits(0, ""));
  EXPECT_TRUE(space.read("plain/checkpoint.safetensors") ==
              space.read("spread/checkpoint.safetensors"));
  EXPECT_EQ(space.summary("plain")["test_accuracy"], space.summary("spread")["test_accuracy"]);
}

DEVICE_SUITE(GraphFiles, "cpu");

TEST_P(GraphFiles, MistakesNameTheFileAndThePlace) {
  const Workspace space(GetParam());
  const auto with = [&](const std::string& name, const std::string& text) {
    write_graph(space);
    space.write("graph/" + name, text);
    return space.run({"validate", "configs/run.yaml"});
  };
  EXPECT_THAT(with("raw/edge.csv", "\xef\xbb\xbf 0, \"1\"\r\n\r\n,\n2,2"),
              Exits(0, "3 neighbours in all"));
  EXPECT_THAT(with("raw/edge.csv", "0,1\r\n\r\n2,x\r\n"),
              Exits(2, "edge.csv: line 3: column 1 has 'x'"));
  EXPECT_THAT(with("raw/edge.csv", "0,1\n2\n"), Exits(2, "line 2: it has 1 columns"));
  EXPECT_THAT(with("raw/edge.csv", "0,1\n2,600\n"), Exits(2, "row 2 has the node 600"));
  EXPECT_THAT(with("raw/node-feat.csv", "1,nan\n"), Exits(2, "is NaN"));
  EXPECT_THAT(with("raw/node-label.csv", "1\n"), Exits(2, "has 1 rows"));
  write_graph(space);
  EXPECT_THAT(space.run({"validate", "configs/run.yaml", "--set", "hooks.neighbours.fanout=5"}),
              Exits(2, "needs 2 numbers in 'fanout'"));
  EXPECT_THAT(with("split/other/train.csv", "1\n"), Exits(2, "pick one with data.split"));
}

}  // namespace
}  // namespace test
