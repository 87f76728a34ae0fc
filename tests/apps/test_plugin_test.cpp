#include "apps/workspace.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(TestPlugin);

// The command uses a GPU whenever it sees one.
Outcome test_plugin(const std::string& file) {
  Workspace space("cpu");
  space.launcher = {"env"};
  if (TestPlugin::GetParam() == "cpu") space.launcher.emplace_back("CUDA_VISIBLE_DEVICES=");
  if (file.ends_with("distributed.so")) space.launcher.emplace_back(kNoLeakCheck);
  return space.run({"test-plugin", file});
}

TEST_P(TestPlugin, PassesEveryBuiltInPlugin) {
  for (const auto& entry : fs::directory_iterator(build_folder() / "lib/stepwell/plugins")) {
    const Outcome outcome = test_plugin(entry.path());
    EXPECT_THAT(outcome, Exits(0, "ok  ")) << entry.path();
    EXPECT_THAT(outcome.output, testing::Not(HasSubstr("not run  hook")));
  }
}

TEST_P(TestPlugin, CatchesEachKindOfMisbehaviour) {
  const Outcome outcome = test_plugin(fixture("misbehaving"));
  const auto expect_failure = [&](const char* hook, const char* reason) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.output,
                testing::ContainsRegex(sw::concat("FAILED   hook ", hook, ": [^\n]*", reason)));
  };
  expect_failure("reads_back", "waits for the device while it enqueues");
  expect_failure("allocates", "allocates while it enqueues");
  expect_failure("overruns", "wrote outside fc1.weight");
  expect_failure("throws", "out of ideas");
  expect_failure("forgets", "state that a checkpoint loses");
  expect_failure("ignores_skips", "Inf gradient changed a weight");
  expect_failure("ignores_halts", "halted step changed a weight");
  if (!on_gpu()) return;
  expect_failure("forgets_the_gpu", "the CPU and the GPU disagree");
  expect_failure("waits_for_its_stream", "capture");
}

TEST_P(TestPlugin, RefusesWhatDoesNotLoad) {
  EXPECT_THAT(test_plugin(fixture("not_a_plugin")), Exits(2, "is not a Stepwell plugin"));
}

}  // namespace
}  // namespace test
