#include <random>
#include <thread>

#include "apps/workspace.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Train);

void expect_same_run(const Workspace& space, const std::string& first, const std::string& second) {
  for (const std::string file :
       {"/checkpoint.safetensors", "/metrics.jsonl", "/statistics.jsonl"}) {
    EXPECT_TRUE(space.read(first + file) == space.read(second + file)) << second << file;
  }
}

TEST_P(Train, LearnsAndWritesItsFolderWithTheSameBitsEagerOrReplayed) {
  const Workspace space(GetParam());
  ASSERT_THAT(space.train("replayed"), Exits(0, "step 200/200"));
  const auto summary = space.summary("replayed");
  EXPECT_GT(summary["test_accuracy"], 0.97);
  EXPECT_EQ(summary["updates"], 200);
  EXPECT_THAT(summary["device"].get<std::string>(), testing::StartsWith(GetParam()));
  EXPECT_EQ(std::ranges::count(space.read("replayed/metrics.jsonl"), '\n'), 200);
  EXPECT_THAT(space.read("replayed/checkpoint.safetensors"), HasSubstr("\"fc1.weight\""));

  ASSERT_THAT(space.run({"train", "replayed/config.yaml", "--output", "eager", "--set",
                         "train.graph=false", "--set", "threads=3"}),
              Exits(0, ""));
  expect_same_run(space, "replayed", "eager");
  EXPECT_THAT(space.train("eager"), Exits(2, "--resume"));
  expect_same_run(space, "replayed", "eager");
}

TEST_P(Train, AKilledRunResumesToTheSameBitsAndRows) {
  const Workspace space(GetParam());
  // Runs end at different steps, so nothing is left to default from train.steps.
  const auto until = [](int64_t step) -> Workspace::Arguments {
    return {"--resume",
            "--set",
            sw::concat("train.steps=", step),
            "--set",
            "train.checkpoint_every=11",
            "--set",
            "hooks.check_numerics.record_every=7",
            "--set",
            "hooks.adamw.schedule={type: cosine, steps: 3000}"};
  };
  std::mt19937 random(1);
  for (const int signal : {SIGKILL, SIGKILL, SIGTERM, SIGKILL, SIGINT, SIGKILL}) {
    const pid_t process = space.start(Workspace::training("killed", until(1'000'000'000)));
    space.await_change(process, "killed/checkpoint.safetensors");
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
    kill(process, signal);
    ASSERT_THAT(space.wait(process),
                signal == SIGKILL ? Exits(-SIGKILL, "") : Exits(1, "stopped and saved after step"));
  }
  const auto rest = until(std::ranges::count(space.read("killed/metrics.jsonl"), '\n') + 5);
  ASSERT_THAT(space.train("killed", rest), Exits(0, "resuming from"));
  ASSERT_THAT(space.train("alone", rest), Exits(0, ""));
  expect_same_run(space, "alone", "killed");
}

TEST_P(Train, AFaultExitsWithThreeAndResumingMeetsItAgain) {
  const Workspace space(GetParam());
  const Workspace::Arguments overflowing = {"--set", "model.dtype=f16", "--set",
                                            "hooks.adamw.lr=3000", "--resume"};
  const Outcome first = space.train("run", overflowing);
  ASSERT_THAT(first, Exits(3, "error: step 2: 'loss': not finite"));
  EXPECT_THAT(space.train("run", overflowing),
              Exits(3, first.output.substr(first.output.find("error:"))));
  EXPECT_THAT(space.read("output"), HasSubstr("fault.safetensors after step 1"));
  EXPECT_EQ(std::ranges::count(space.read("run/metrics.jsonl"), '\n'), 1);
  const auto fault = nlohmann::json::parse(space.read("run/fault.json"));
  EXPECT_EQ(fault["rows"].size(), 32);
  EXPECT_THAT(first.output,
              HasSubstr(sw::concat("training rows ", fault["rows"][0], " ", fault["rows"][1])));

  // With other settings it goes on.
  EXPECT_THAT(space.train("run", {"--resume", "--set", "model.dtype=f16", "--set",
                                  "hooks.check_numerics.level=1", "--set", "train.steps=5"}),
              Exits(0, "step 5/5"));
  EXPECT_TRUE(fs::exists(space / "run/earlier-fault.json"));
}

DEVICE_SUITE(Cli, "cpu");

TEST_P(Cli, StartsFromPretrainedWeightsOrAnotherRunsCheckpoint) {
  const Workspace space(GetParam());
  ASSERT_THAT(space.train("first"), Exits(0, ""));
  EXPECT_THAT(space.train("tuned", {"--set", "model.init=first/checkpoint.safetensors", "--set",
                                    "model.dtype=f32", "--set", "train.steps=1", "--set",
                                    "hooks.adamw.lr=0"}),
              Exits(0, "but not in the model: "));
  EXPECT_GT(space.summary("tuned")["test_accuracy"], 0.97);
  EXPECT_THAT(space.train("branch", {"--resume", "--from", "first/checkpoint.safetensors", "--set",
                                     "train.steps=210"}),
              Exits(0, "after step 200"));
  EXPECT_THAT(space.read("branch/metrics.jsonl"), testing::StartsWith("{\"step\":201,"));
}

TEST_P(Cli, RowWeightsDecideWhatIsLearned) {
  const Workspace space(GetParam());
  Values weights(600);
  weights[0] = 1;
  space.write("weights.npy", npy("<f4", "600,", as_text(encode(weights, DType::f32))));
  ASSERT_THAT(space.train("run", {"--set", "data.train.weights=weights.npy"}), Exits(0, ""));
  EXPECT_LT(space.summary("run")["test_accuracy"], 0.6);
}

TEST_P(Cli, WithoutAnOutputEachRunGetsANewFolder) {
  const Workspace space(GetParam());
  for (int i = 0; i < 2; ++i)
    ASSERT_THAT(space.run({"train", "configs/run.yaml"}), Exits(0, "runs/run-"));
  EXPECT_EQ(std::distance(fs::directory_iterator(space / "runs"), {}), 2);
}

TEST_P(Cli, BadUsageAndInputExitWithTwo) {
  const Workspace space(GetParam());
  const auto validate = [&](const std::string& setting) {
    return space.run({"validate", "configs/run.yaml", "--set", setting});
  };
  EXPECT_THAT(validate("seed=2"), Exits(0, "600 training rows of 6 features in 3 classes"));
  EXPECT_THAT(validate("train.stpes=1"), Exits(2, "did you mean 'steps'?"));
  EXPECT_THAT(validate("data.train.labels=none.npy"), Exits(2, "none.npy: No such file"));
  EXPECT_THAT(validate("data.train.labels=test_y.npy"), Exits(2, "has 2500 rows"));
  EXPECT_THAT(validate("hooks=[adamw]"), Exits(2, "nothing fills the batch"));
  EXPECT_THAT(validate("seed"), Exits(2, "KEY=YAML"));
  EXPECT_THAT(space.run({"train"}), Exits(2, "CONFIG"));
  EXPECT_THAT(space.run({"train", "configs/run.yaml", "--resume"}),
              Exits(2, "needs the run's folder"));
  EXPECT_THAT(space.run({"bench", "nothing"}), Exits(2, "no case matches"));
}

TEST_P(Cli, AFullDiskOrASecondRunLeavesTheCheckpointWhole) {
  Workspace space(GetParam());
  const Workspace::Arguments wide = {
      "--resume", "--set", "model.hidden=[4000]", "--set", "hooks=[sampler, gather, adam]",
      "--set"};
  const auto until = [&](const char* steps) {
    auto arguments = Workspace::training("run", wide);
    arguments.push_back(sw::concat("train.steps=", steps));
    return arguments;
  };
  ASSERT_THAT(space.run(until("2")), Exits(0, ""));
  const std::string checkpoint = space.read("run/checkpoint.safetensors");
  space.launcher = {"sh", "-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh"};
  EXPECT_THAT(space.run(until("4")), Exits(1, "cannot write run/checkpoint.safetensors: File too"));
  EXPECT_TRUE(space.read("run/checkpoint.safetensors") == checkpoint);
  EXPECT_FALSE(fs::exists(space / "run/checkpoint.safetensors.partial"));

  space.launcher = {};
  const pid_t first = space.start(until("1e9"));
  space.await_change(first, "run/checkpoint.safetensors");
  EXPECT_THAT(space.run(until("4")), Exits(2, "another run is using run"));
  kill(first, SIGKILL);
  space.wait(first);
}

TEST_P(Cli, AHeaderThatClaimsMuchIsRefusedUnderACapOnMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer needs terabytes of addresses";
#endif
  Workspace space(GetParam());
  space.launcher = {"sh", "-c", "ulimit -d 1000000; ulimit -t 10; exec \"$@\"", "sh"};
  space.launcher.insert(space.launcher.begin(), {"env", "OPENBLAS_NUM_THREADS=1"});
  const std::string huge =
      R"({"x":{"dtype":"U8","shape":[4398046511104],"data_offsets":[0,4398046511104]}})";
  const std::pair<std::string, const char*> files[] = {
      {npy("<f8", "1099511627776,", "1234"), "passes the limit"},
      {npy("<f4", "400000000,", "1234"), "truncated"},
      {std::string("\0\0\x08\2", 4) + std::string(8, '\x7f'), "passes the limit"},
      {safetensors(huge, "1234"), "truncated"},
      {safetensors("{\"x\":" + std::string(20 << 20, '['), ""), "limit of 8 levels"}};
  for (const auto& [bytes, message] : files) {
    space.write("train_x.npy", bytes);
    EXPECT_THAT(space.run({"validate", "configs/run.yaml"}), Exits(2, message));
  }
}

TEST_P(Cli, LoadsNoLibraryFromTheWorkingDirectory) {
  const Workspace space(GetParam());
  for (const char* library : {"libz.so.1", "libxxhash.so.0", "libopenblas.so.0"})
    space.write(library, "not a library");
  EXPECT_THAT(space.run({"validate", "configs/run.yaml"}), Exits(0, "Valid"));
}

TEST_P(Cli, ListsPluginsAndBenchmarksAsJson) {
  const Workspace space(GetParam());
  EXPECT_THAT(space.run({"plugins"}), Exits(0, "weight_decay = 0.01"));
  const auto listed = nlohmann::json::parse(space.run({"plugins", "--json"}).output);
  const auto gather =
      std::ranges::find(listed["ops"], "gather_rows", [](const auto& op) { return op["name"]; });
  EXPECT_EQ((*gather)["dtypes"]["cpu"].size(), SW_DTYPE_COUNT);
  const std::string timed = space.run({"bench", "step/mlp", "--json", "--device", "cpu"}).output;
  EXPECT_EQ(nlohmann::json::parse(timed.substr(timed.find('[')))[0]["case"], "step/mlp");
}

}  // namespace
}  // namespace test
