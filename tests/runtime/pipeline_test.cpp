#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

std::string with(const std::string& plugin, const std::string& hooks) {
  return "plugins: ['" + fixture(plugin) + "']\nhooks: " + hooks;
}

DEVICE_SUITE(HostHooks, "cpu");

TEST_P(HostHooks, RunByStageAndThenInListedOrder) {
  Rig run = rig(with("helpers", R"([{type: trace, name: a, stage: after, digit: 5},
      {type: trace, name: b, stage: decide, digit: 3}, {type: trace, name: c, stage: decide, digit: 4},
      {type: trace, name: d, stage: gradients, digit: 2}, {type: trace, name: e, stage: batch, digit: 1}])"));
  run.add_tensor("trace", run.make(DType::i64, {}, {0}));
  run.prepare();
  run.begin_step();
  EXPECT_EQ(run.read("trace")[0], 1);
  run.end_step();
  EXPECT_EQ(run.read("trace")[0], 12345);
}

TEST_P(HostHooks, OneInPlainCCanSkipAStep) {
  Rig run = rig(with("plain_c", "[skip_even, {type: sgd, lr: 1}]"));
  run.add("w", DType::f32, {0});
  run.prepare();
  for (int i = 0; i < 5; ++i) run.step({1});
  EXPECT_EQ(run.read("w")[0], -3);
  EXPECT_THAT(log, HasSubstr("step 4: an even step"));
}

ON_EACH_DEVICE(Pipeline);

TEST_P(Pipeline, AMissingOrDoubledProviderIsNamed) {
  EXPECT_THAT(error_of([] { rig("hooks: [gather]").prepare(); }),
              AllOf(HasSubstr("config:1: the hook 'gather'"),
                    HasSubstr("needs the tensor 'batch.indices'")));
  EXPECT_THAT(
      error_of([] {
        rig("hooks: [{type: sampler, batch_size: 2}, {type: sampler, name: again, batch_size: 2}]")
            .prepare();
      }),
      HasSubstr("provided twice: by the hook 'sampler' and by the hook 'again'"));
}

TEST_P(Pipeline, CallsOutOfOrderAreRefused) {
  Rig run = rig();
  EXPECT_THAT(error_of([&] { run.end_step(); }), HasSubstr("end_step must come after prepare()"));
  run.prepare();
  EXPECT_THAT(error_of([&] { run.add("w", DType::f32, {1}); }),
              HasSubstr("must come before prepare()"));
  EXPECT_THAT(error_of([&] { run.prepare(); }), HasSubstr("only once"));
}

TEST_P(Pipeline, AnExceptionInAPluginBecomesAnErrorThatNamesIt) {
  Rig run = rig(with("helpers", "[thrower]"));
  run.prepare();
  const auto replay = [&] {
    run.capture([&](sw::Stream stream) { run.end_step(stream); }).launch();
  };
  EXPECT_THAT(error_of(replay, sw::Error::Kind::internal),
              HasSubstr("the hook 'thrower': out of ideas"));
  run.capture([&](sw::Stream stream) { run.begin_step(stream); }).launch();
  EXPECT_EQ(run.synchronize().steps, 0);
}

TEST_P(Pipeline, EachStepPublishesItsMetrics) {
  Rig run = rig("hooks: [{type: sgd, lr: 0.5}]");
  run.add("w", DType::f32, {0, 0});
  run.add_metric("loss", run.make(DType::bf16, {}, {2.5}));
  run.prepare();
  std::vector<sw::StepRecord> records;
  run.on_step([&](const sw::StepRecord& record) { records.push_back(record); });
  run.step({3, 4});
  run.step({3, INFINITY});
  ASSERT_EQ(records.size(), 2);
  using testing::Pair;
  EXPECT_THAT(
      records[0].metrics,
      testing::UnorderedElementsAre(Pair("loss", 2.5), Pair("grad_norm", 5), Pair("lr/sgd", 0.5)));
  EXPECT_EQ(std::tuple(records[0].step, records[0].updates, records[0].skipped),
            std::tuple(1, 1, false));
  EXPECT_EQ(std::tuple(records[1].step, records[1].updates, records[1].skipped),
            std::tuple(2, 1, true));
}

TEST_P(Pipeline, AFullRingCountsWhatItDropsAndKeepsTheFirstFault) {
  Rig run = rig("ring_records: 16\nhooks: [{type: check_numerics, record_every: 0}, sgd]");
  run.add("w", DType::f32, {0});
  run.prepare();
  std::vector<int64_t> steps;
  run.on_step([&](const sw::StepRecord& record) { steps.push_back(record.step); });
  for (int i = 0; i < 20; ++i) run.end_step();
  const sw::Status status = run.synchronize();
  EXPECT_EQ(status.steps, 20);
  EXPECT_EQ(status.dropped_records, 15 * 3);  // A step is three records, so five fit.

  for (int i = 0; i < 20; ++i) run.end_step();
  EXPECT_THAT(fault_of([&] { run.step({NAN}); }), HasSubstr("step 41: 'w.grad'"));
  EXPECT_THAT(steps, testing::ElementsAre(1, 2, 3, 4, 5, 21, 22, 23, 24, 25));
}

TEST_P(Pipeline, ADroppedStepLendsNothingToTheNext) {
  Rig run = rig("ring_records: 16\nhooks: [sgd]");
  run.add("w", DType::f32, {0});
  run.prepare();
  size_t tensors = 0;
  run.on_step([&](const sw::StepRecord& record) { tensors += record.tensors.size(); });
  for (int i = 0; i < 5; ++i) run.end_step();
  run.step({NAN});  // Its warning takes the last slot.
  EXPECT_EQ(run.step({1}).dropped_records, 3);
  EXPECT_THAT(log, HasSubstr("step 6"));
  EXPECT_EQ(tensors, 0);
}

TEST_P(Pipeline, ANameWithANewlineStaysOnOneLine) {
  Rig run = rig("hooks: [check_numerics]");
  run.add_tensor("a\n{0}", run.make(DType::f32, {1}, {NAN}));
  run.prepare();
  EXPECT_THAT(fault_of([&] { run.step(); }), HasSubstr("'a\\x0a{0}'"));
}

DEVICE_SUITE(GpuPipeline, "cuda");

TEST_P(GpuPipeline, CapturingAHookThatIsNotSafeIsRefusedByName) {
  Rig run = rig(with("helpers", "[eager_only]"));
  run.prepare();
  EXPECT_THAT(error_of([&] { run.capture([&](sw::Stream stream) { run.end_step(stream); }); }),
              HasSubstr("'eager_only' is not capture-safe"));
  EXPECT_EQ(run.step().steps, 1);
}

TEST_P(GpuPipeline, AHostPointerIsRefused) {
  Rig run = rig();
  float value = 0;
  EXPECT_THAT(error_of([&] { run.add_tensor("x", Tensor(&value, DType::f32, {1}, run.device())); }),
              HasSubstr("'x' is in ordinary host memory"));
}

}  // namespace
}  // namespace test
