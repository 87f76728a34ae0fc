// Starts the trainer, and the tests in on_ranks_test.cpp, under Open MPI's mpirun.
#include <stepwell/safetensors.hpp>

#include "apps/workspace.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Mpirun);

class Cluster : public Workspace {
 public:
  using Workspace::Workspace;

  // NCCL lets ranks share a GPU if they seem to be on different hosts.
  Cluster& on(int ranks) {
    constexpr const char* kEachRank =
        "r=$OMPI_COMM_WORLD_RANK; echo $$ >pid$r; "
        "NCCL_HOSTID=host$r NCCL_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 exec \"$@\"";
    launcher = {"env",       kNoLeakCheck, "mpirun", "--allow-run-as-root", "--oversubscribe",
                "--bind-to", "none",       "-n",     std::to_string(ranks), "sh",
                "-c",        kEachRank,    "sh"};
    if (ranks == 0) launcher.resize(2);
    return *this;
  }

  static Arguments with(const std::string& hooks, int64_t steps, Arguments more = {}) {
    more.insert(more.end(), {"--set", "hooks=[sampler, gather, check_numerics, " + hooks + "]",
                             "--set", "model.dtype=f32", "--set", "train.batch_size=31", "--set",
                             sw::concat("train.steps=", steps)});
    return more;
  }

  // The f32 tensors of a run's checkpoint whose names match, one after another.
  Values saved(const std::string& run, const std::string& pattern) const {
    const std::string bytes = read(run + "/checkpoint.safetensors");
    Values all;
    for (const auto& tensor : sw::list_safetensors(path / run / "checkpoint.safetensors")) {
      if (tensor.dtype != DType::f32 || !sw::matches(pattern, tensor.name.c_str())) continue;
      const Values values = decode(Bytes(&bytes[tensor.begin], &bytes[tensor.end]), DType::f32);
      all.append_range(values);
    }
    EXPECT_GE(all.size(), 163) << pattern;
    return all;
  }
};

std::vector<int> rank_counts() {
  return Mpirun::GetParam() == "cuda" ? std::vector{2} : std::vector{1, 2, 3};
}

std::string parallel(bool shard) {
  return sw::concat("{type: data_parallel, shard: ", shard ? "true" : "false", "}, ");
}

TEST_P(Mpirun, RanksAgreeWithOneProcess) {
  Cluster cluster(GetParam());
  // After one step, the momentum is the gradient.
  const std::string sgd = "{type: sgd, momentum: 0.9}";
  const std::string adamw = "{type: clip_grad_norm, max_norm: 0.5}, {type: adamw, lr: 1e-2}";
  ASSERT_THAT(cluster.train("one", Cluster::with(sgd, 1)), Exits(0, ""));
  ASSERT_THAT(cluster.train("ten", Cluster::with(adamw, 10)), Exits(0, ""));
  for (const int ranks : rank_counts()) {
    for (const bool shard : {false, true}) {
      const std::string name = sw::concat(ranks, shard ? "sharded" : "whole");
      SCOPED_TRACE(name);
      cluster.on(ranks);
      ASSERT_THAT(cluster.train("one" + name, Cluster::with(parallel(shard) + sgd, 1)),
                  Exits(0, ""));
      EXPECT_TRUE(
          are_close(cluster.saved("one" + name, "sgd/*"), cluster.saved("one", "sgd/*"), 0, 1e-6));
      ASSERT_THAT(cluster.train(name, Cluster::with(parallel(shard) + adamw, 10)), Exits(0, ""));
      EXPECT_TRUE(are_close(cluster.saved(name, "*"), cluster.saved("ten", "*"), 0, 1e-5));
    }
  }
}

TEST_P(Mpirun, ACheckpointResumesOnOtherRanksAndAlone) {
  Cluster cluster(GetParam());
  const std::string lamb = "{type: lamb, lr: 1e-2}, ema";
  ASSERT_THAT(cluster.train("alone", Cluster::with(lamb, 9)), Exits(0, ""));
  int steps = 0;
  for (const int ranks : {3, 2, 0}) {
    const std::string hooks = (ranks > 0 ? parallel(true) : "") + lamb;
    ASSERT_THAT(cluster.on(ranks).train("run", Cluster::with(hooks, steps += 3, {"--resume"})),
                Exits(0, ""));
  }
  EXPECT_TRUE(are_close(cluster.saved("run", "*"), cluster.saved("alone", "*"), 0, 1e-5));
  EXPECT_EQ(std::ranges::count(cluster.read("run/metrics.jsonl"), '\n'), 9);
  EXPECT_THAT(cluster.read("run/statistics.rank2.jsonl"), HasSubstr("\"loss\""));
}

TEST_P(Mpirun, ALostRankOrASignalEndsThemAllWithAWholeCheckpoint) {
  Cluster cluster(GetParam());
  const int timeout = is_under_compute_sanitizer() ? 45 : 3;
  const auto settings =
      Cluster::with(sw::concat("{type: data_parallel, shard: true, timeout: ", timeout, "}, adamw"),
                    1'000'000, {"--resume", "--set", "train.checkpoint_every=20"});
  for (const int signal : {SIGKILL, SIGSTOP, SIGTERM}) {
    const pid_t mpirun = cluster.on(2).start(Cluster::training("run", settings));
    cluster.await_change(mpirun, "run/checkpoint.safetensors");
    kill(std::stoi(cluster.read("pid1")), signal);
    const Outcome outcome = cluster.wait(mpirun);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.output, HasSubstr(signal == SIGSTOP   ? "rank 0 has lost another rank"
                                          : signal == SIGTERM ? "stopped and saved after step"
                                                              : "rank"));
    EXPECT_EQ(outcome.output.contains("resuming from"), signal != SIGKILL);
  }
  EXPECT_THAT(cluster.on(0).train("run", Cluster::with("adamw", 1, {"--resume"})),
              Exits(0, "resuming from"));
}

TEST_P(Mpirun, AFaultExitsWithThreeAndLeavesEachRanksEvidence) {
  Cluster cluster(GetParam());
  auto settings = Cluster::with(parallel(true) + "{type: adamw, lr: 3000}", 100);
  settings.insert(settings.end(), {"--set", "model.dtype=f16"});
  EXPECT_THAT(cluster.on(2).train("run", settings),
              Exits(3, "step 2: on rank 0: 'loss': not finite"));
  EXPECT_EQ(nlohmann::json::parse(cluster.read("run/fault.json"))["rows"].size(), 16);
  EXPECT_EQ(nlohmann::json::parse(cluster.read("run/fault.rank1.json"))["rows"].size(), 15);
  EXPECT_TRUE(fs::exists(cluster / "run/fault.safetensors"));
}

TEST_P(Mpirun, SeveralRanksNeedTheHook) {
  Cluster cluster(GetParam());
  EXPECT_THAT(cluster.on(2).train("run"), Exits(2, "each would train alone"));
  EXPECT_FALSE(fs::exists(cluster / "run"));
}

TEST_P(Mpirun, PassesTheTestsThatRunOnEveryRank) {
  Cluster cluster(GetParam());
  cluster.program = "stepwell_tests";
  EXPECT_THAT(cluster.on(rank_counts().back())
                  .run({"--gtest_also_run_disabled_tests", "--gtest_brief=1", "--gtest_color=no",
                        "--gtest_filter=OnRanks.*/" + GetParam()}),
              Exits(0, "[  PASSED  ] 7 tests"));
}

}  // namespace
}  // namespace test
