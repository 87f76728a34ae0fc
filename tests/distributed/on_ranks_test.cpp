// Every rank runs these together. They are disabled because only mpirun_test.cpp can start them.
#include <mpi.h>

#include <thread>

#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(OnRanks);

constexpr std::array<std::pair<const char*, int64_t>, 4> kSizes = {
    {{"a", 5}, {"b", 40'001}, {"none", 0}, {"c", 700}}};

std::string hooks(bool shard, const std::string& others) {
  return sw::concat("hooks: [{type: data_parallel, bucket_mib: 0.01, shard: ",
                    shard ? "true" : "false", "}, ", others, "]");
}

// Ranks other than the first start from weights that must be replaced.
Rig prepared(Rig run, DType dtype = DType::f32) {
  for (const auto& [name, size] : kSizes) run.add(name, dtype, normal(size, 1 + run.rank()), 1);
  run.add_metric("loss", run.make(DType::f32, {}, {0}));
  run.prepare();
  return run;
}

void set_gradients(Rig& run, int step, int first_rank, int ranks) {
  for (const auto& [name, size] : kSizes) {
    Values mean(size);
    for (int rank = first_rank; rank < first_rank + ranks; ++rank) {
      const Values own = integers(size, 9, 10 * step + rank);
      for (int64_t i = 0; i < size; ++i) mean[i] += (own[i] + 1) * 6 / ranks;
    }
    run.write(std::string(name) + ".grad", mean);
  }
}

void expect_same_on_all_ranks(Rig& run) {
  for (const auto& [name, size] : kSizes) {
    const std::string own = as_text(run.bytes(name));
    EXPECT_TRUE(own == run.from_first_rank(own)) << name;
  }
}

TEST_P(OnRanks, DISABLED_AllHoldTheBitsOfOneProcessWithTheMeanGradient) {
  const std::vector<std::pair<std::string, DType>> cases = {
      {"{type: clip_grad_norm, max_norm: 1}, adamw", DType::f32},
      {"{type: lamb, lr: 0.1}", DType::f64},
      {"{type: adam, lr: 0.1, state: compact, zero_grad: true}", DType::bf16}};
  for (const auto& [optimizer, dtype] : cases) {
    for (const bool shard : {false, true}) {
      SCOPED_TRACE(hooks(shard, optimizer));
      Rig alone = prepared(rig("hooks: [" + optimizer + "]"), dtype);
      Rig run = prepared(rig(hooks(shard, optimizer)), dtype);
      const sw::Graph graph = run.capture([&](sw::Stream on) {
        for (const char* name : {"c", "none", "b"}) run.gradient_ready(name, on);
        run.end_step(on);
      });
      double loss = 0;
      run.on_step([&](const sw::StepRecord& record) { loss = record.metrics.at(0).second; });
      for (int step = 0; step < 3; ++step) {
        set_gradients(alone, step, 0, run.ranks());
        set_gradients(run, step, run.rank(), 1);
        run.write("loss", {2.0 * run.rank()});
        step == 1 ? run.end_step() : graph.launch();
        EXPECT_NEAR(run.synchronize().grad_norm / alone.step().grad_norm, 1, 1e-6);
      }
      EXPECT_NEAR(loss, run.ranks() - 1, 1e-6);
      expect_same_on_all_ranks(run);
      for (const auto& [name, size] : kSizes) {
        EXPECT_TRUE(are_close(run.read(name), alone.read(name), 0, 1e-6)) << name;
        EXPECT_EQ(run.statistics(name).count, size);
      }
      if (dtype == DType::bf16) {
        EXPECT_EQ(run.read("b.grad"), Values(40'001));
      }
    }
  }
}

TEST_P(OnRanks, DISABLED_ShardedStateIsThisRanksShare) {
  Rig run = prepared(rig(hooks(true, "adamw")), DType::bf16);
  for (const char* name : {"adamw/b/exp_avg", "adamw/b/exp_avg_sq", "b/master"})
    EXPECT_NEAR(run.tensor(name).count(), 40'001.0 / run.ranks(), SW_BLOCK * run.ranks());
}

TEST_P(OnRanks, DISABLED_ANanOnOneRankHaltsAllHoweverFarAheadTheirHostsAre) {
  for (const bool shard : {false, true}) {
    Rig run = prepared(rig(hooks(shard, "check_numerics, adamw")));
    const int last = run.ranks() - 1;
    Values poisoned(700, 1);
    if (run.rank() == last) poisoned[3] = NAN;
    const Tensor poison = run.make(DType::f32, {700}, poisoned);
    const Tensor before = run.make(DType::f32, {40'001});
    const sw::Stream stream = run.create_stream();
    const sw::Graph graph = run.capture([&](sw::Stream on) { run.end_step(on); });
    int launched = 0;
    const auto train = [&] {
      for (launched = 1; launched <= 100; ++launched) {
        if (launched == 3) {
          run.copy(before, run.tensor("b"), stream);
          run.copy(run.tensor("c.grad"), poison, stream);
        }
        graph.launch(stream);
        if (run.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
        run.poll();
        if (launched % 8 == 0) run.agree();
      }
    };
    EXPECT_THAT(fault_of(train),
                HasSubstr(sw::concat("step 3: on rank ", last, ": 'c.grad': not finite")));
    EXPECT_EQ(run.from_first_rank(std::to_string(launched)), std::to_string(launched));
    EXPECT_EQ(run.bytes("b"), run.bytes(before));
  }
}

TEST_P(OnRanks, DISABLED_AnOverflowOnOneRankSkipsAllAndBacksTheScaleOff) {
  Rig run = prepared(rig(hooks(true, "{type: loss_scale, scale: 8}, adamw")));
  run.step();
  if (run.rank() == 1) run.write("a.grad", {0, INFINITY, 0, 0, 0});
  const sw::Status status = run.step();
  EXPECT_EQ(status.updates, 1);
  EXPECT_EQ(status.loss_scale, 4);
  EXPECT_THAT(log, HasSubstr("step 2: on rank 1: 'a.grad': skipped"));
  EXPECT_EQ(run.statistics("b").count, 40'001);
}

TEST_P(OnRanks, DISABLED_AnOpsFaultOrAMissingGradientNamesItsRank) {
  Rig run = prepared(rig(hooks(false, "adamw")));
  run.plan("gather_rows",
           {run.tensor("a"), run.make(DType::i32, {1}, {run.rank() == 1 ? 9.0 : 0.0})},
           {run.make(DType::f32, {1})})
      .enqueue();
  EXPECT_THAT(
      fault_of([&] { run.step(); }),
      HasSubstr(run.rank() == 1 ? "on rank 1: gather_rows: index 9" : "on rank 1: it halted"));
  run.clear_halt();
  if (run.rank() == 1) run.set_gradients({{"c", std::nullopt}});
  EXPECT_THAT(fault_of([&] { run.step(); }),
              HasSubstr("on rank 1: other parameters have gradients"));
  expect_same_on_all_ranks(run);
}

TEST_P(OnRanks, DISABLED_MistakesFailOnEveryRank) {
  Rig run = prepared(rig(hooks(true, "adamw")));
  EXPECT_THAT(error_of([&] { run.save("missing/state"); }, sw::Error::Kind::internal),
              HasSubstr("cannot write missing/state"));
  Rig other = rig(hooks(false, "adamw"));
  other.add("w", DType::f32, Values(other.rank() == 1 ? 4 : 5));
  EXPECT_THAT(error_of([&] { other.prepare(); }), HasSubstr("rank 1 has other tensors"));
}

TEST_P(OnRanks, DISABLED_TakesTheCallersCommunicator) {
  const Rig all = rig(hooks(false, "sgd"));
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, all.rank() / 2, -all.rank(), &pair);
  sw::Config config = sw::Config::from_string(hooks(false, "sgd"));
  config.set("device", GetParam());
  config.set_communicator(static_cast<const void*>(&pair));
  sw::Runtime run(config);
  auto weight = static_cast<float>(all.rank());
  run.add_parameter("w", run.allocate(DType::f32, {}), run.allocate(DType::f32, {}));
  run.upload(run.tensor("w"), &weight);
  run.prepare();
  run.download(&weight, run.tensor("w"));
  EXPECT_EQ(weight, all.rank() < 2 ? 1 : 2);
  MPI_Comm_free(&pair);
}

}  // namespace
}  // namespace test
