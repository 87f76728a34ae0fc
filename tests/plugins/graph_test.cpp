#include <map>
#include <set>

#include "support/chi_square.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Neighbours);

// Node i has the nodes 0 to degrees[i] - 1 as its neighbours.
struct Graph {
  Graph(Rig& run, const Values& degrees, bool on_host = false) {
    std::vector<int64_t> starts = {0};
    std::vector<int32_t> ends;
    for (const double degree : degrees) {
      for (int32_t i = 0; i < degree; ++i) ends.push_back(i);
      starts.push_back(std::ssize(ends));
    }
    const sw::Placement place{.gpu_bytes = on_host ? 0 : INT64_MAX};
    offsets =
        run.make_table({starts.data(), DType::i64, {std::ssize(starts)}, sw::Memory::host}, place);
    neighbours =
        run.make_table({ends.data(), DType::i32, {std::ssize(ends)}, sw::Memory::host}, place);
  }

  sw::Table offsets, neighbours;
};

// One hop from many copies of node 0. Returns each one's children.
std::vector<Values> children(Rig run, int64_t degree, int64_t fanout, const Values& weights,
                             bool replacement = false, int64_t seeds = 20'000) {
  Values degrees(degree);
  degrees[0] = static_cast<double>(degree);
  const Graph graph(run, degrees);
  std::vector<Tensor> inputs = {graph.offsets, graph.neighbours, run.allocate(DType::i64, {seeds})};
  if (!weights.empty()) {
    inputs.push_back(run.make(DType::i64, {degree}));
    run.plan("prepare_edge_weights", {run.make(DType::f32, {degree}, weights), graph.offsets},
             {inputs[3]})
        .enqueue();
  }
  const Tensor nodes = run.make(DType::i32, {seeds * (1 + fanout)});
  const Tensor counts = run.make(DType::i32, {seeds});
  run.plan("sample_neighbours", inputs, {nodes, counts},
           sw::concat("{fanout: ", fanout, ", replacement: ", replacement ? "true" : "false", "}"))
      .enqueue();
  run.synchronize();
  const Values all = run.read(nodes);
  std::vector<Values> result;
  for (const double count : run.read(counts)) {
    const auto first = all.begin() + seeds + std::ssize(result) * fanout;
    result.emplace_back(first, first + static_cast<int64_t>(count));
  }
  return result;
}

TEST_P(Neighbours, OrderedDrawsFollowTheirWeights) {
  for (const Values& weights : {Values{}, Values{3, 0, 1, 8, 2}}) {
    for (const bool replacement : {false, true}) {
      Values codes;
      for (const Values& drawn : children(rig(), 5, 3, weights, replacement))
        codes.push_back(25 * drawn.at(0) + 5 * drawn.at(1) + drawn.at(2));
      Values expected(125, 1);
      for (int code = 0; code < 125; ++code) {
        Values left = weights.empty() ? Values(5, 1) : weights;
        for (const int edge : {code / 25, code / 5 % 5, code % 5}) {
          expected[code] *= left[edge] / std::accumulate(left.begin(), left.end(), 0.0);
          if (!replacement) left[edge] = 0;
        }
      }
      EXPECT_LT(misfit(histogram(codes, 125), expected), kMisfitLimit) << replacement;
    }
  }
}

TEST_P(Neighbours, AHubOfMillionsIsDrawnFromEvenlyWithTheCpusBits) {
  constexpr int64_t kDegree = 3'000'000;
  for (const Values& weights : {Values{}, Values(kDegree, 0.1)}) {
    const auto found = children(rig(), kDegree, 15, weights, false, 1000);
    Values tenths;
    for (const Values& drawn : found) {
      EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 15);
      for (const double node : drawn) tenths.push_back(std::floor(node * 10 / kDegree));
    }
    EXPECT_LT(misfit(histogram(tenths, 10), Values(10, 1)), kMisfitLimit);
    if (on_gpu()) {
      EXPECT_TRUE(found == children(Rig("cpu", ""), kDegree, 15, weights, false, 1000));
    }
  }
}

TEST_P(Neighbours, OnlyEdgesWithWeightAreDrawnHoweverLight) {
  for (const Values& drawn : children(rig(), 4, 3, {0, 1e30, 0, 1e-30}, false, 50))
    EXPECT_EQ(drawn, (Values{1, 3}));
  EXPECT_THAT(fault_of([&] { children(rig(), 3, 1, {1, 1, -1}); }),
              HasSubstr("edge 2 is negative"));
}

TEST_P(Neighbours, TheHookPadsATreeOfSeveralHopsFromEitherMemory) {
  for (const bool on_host : {false, true}) {
    Rig run = rig("hooks: [{type: neighbours, fanout: [2, 1]}]");
    const Graph graph(run, {0, 1, 2}, on_host);
    run.add_table("graph.offsets", graph.offsets);
    run.add_table("graph.neighbours", graph.neighbours);
    run.add_tensor("batch.nodes", run.make(DType::i64, {2}, {1, 0}));
    run.prepare();
    run.step();
    EXPECT_EQ(run.read("tree.nodes"), (Values{1, 0, 0, -1, -1, -1, 0, -1, -1, -1, -1, -1}));
    EXPECT_EQ(run.read("tree.counts1"), (Values{1, 0}));
    EXPECT_EQ(run.read("tree.counts2"), (Values{1, 0, 0, 0, 0, 0}));
    run.write("batch.nodes", {1, 3});
    EXPECT_THAT(fault_of([&] { run.step(); }), HasSubstr("node 3 is not one of the graph's 3"));
    run.clear_halt();
    run.write("batch.nodes", {1, 0});
    run.write("graph.offsets", {0, 0, 9, 3});
    EXPECT_THAT(fault_of([&] { run.step(); }), HasSubstr("the offsets of node 1"));
  }
}

ON_EACH_DEVICE(Means);

TEST_P(Means, OverATreeAndBack) {
  constexpr int64_t kParents = 5;
  constexpr int64_t kFanout = 9;
  constexpr int64_t kNodes = kParents * (1 + kFanout);
  const Values counts = {9, 0, 1, 4, 3};
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const int64_t width : {3, 7, 12, 136}) {
      const Values rows = normal(kNodes * width, 1, dtype);
      const Values of_joined = normal(kParents * 2 * width, 2, dtype);
      const Values mask = integers(kNodes * width, 2, 3);
      Values joined(of_joined.size());
      Values of_rows(rows.size());
      const auto link = [&](int64_t node, int64_t half, double share) {
        for (int64_t i = 0; i < width; ++i) {
          const double factor = share * mask[node * width + i] * 4;
          joined[half * width + i] += factor * rows[node * width + i];
          of_rows[node * width + i] += factor * of_joined[half * width + i];
        }
      };
      for (int64_t parent = 0; parent < kParents; ++parent) {
        link(parent, 2 * parent, 1);
        for (int child = 0; child < counts[parent]; ++child)
          link(kParents + parent * kFanout + child, 2 * parent + 1, 1 / counts[parent]);
      }
      const Operand counted{DType::i32, {kParents}, counts};
      const Operand masked{DType::u8, {kNodes, width}, mask};
      check({"tree_mean",
             {{dtype, {kNodes, width}, rows}, counted, masked},
             {{dtype, {kParents, 2 * width}, joined, 1e-6}},
             "p: 0.75"});
      check({"tree_mean_backward",
             {{dtype, {kParents, 2 * width}, of_joined}, counted, masked},
             {{dtype, {kNodes, width}, of_rows, 1e-6}},
             "p: 0.75"});
    }
  }
}

TEST_P(Means, OverWholeNeighbourhoods) {
  check({"graph_mean",
         {{DType::f32, {3, 2}, {1, 2, 10, 20, 100, 200}},
          {DType::i64, {4}, {0, 1, 7, 7}},
          {DType::i32, {7}, {1, 0, 2, 2, 0, 0, 2}}},
         {{DType::f32, {2, 4}, {10, 20, 50.5, 101, 100, 200, 0, 0}}},
         "first: 1"});
}

}  // namespace
}  // namespace test
