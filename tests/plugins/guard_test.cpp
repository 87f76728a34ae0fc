#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Guard);

Rig with_weights(const std::string& device, const std::string& hooks, DType dtype,
                 const Values& weights) {
  Rig run(device, "hooks: [" + hooks + "]");
  run.add("w", dtype, weights);
  run.add_metric("loss", run.make(DType::f32, {}, {1}));
  run.prepare();
  return run;
}

void expect_statistics(const sw::Statistics& found, const Values& values) {
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    sum += value;
    squares += value * value;
  }
  EXPECT_EQ(found.count, values.size());
  EXPECT_EQ(found.zeros, std::ranges::count(values, 0));
  EXPECT_EQ(found.min, std::ranges::min(values));
  EXPECT_EQ(found.max, std::ranges::max(values));
  EXPECT_NEAR(found.mean(), sum / static_cast<double>(values.size()),
              1e-6 * found.largest_magnitude());
  EXPECT_NEAR(found.norm(), std::sqrt(squares), 2e-6 * std::sqrt(squares));
}

TEST_P(Guard, EveryGradientAndWeightGetsStatistics) {
  for (const DType dtype : sw::kFloatDTypes) {
    for (const auto& [count, scale] :
         {std::pair(1, 1.0), {33, 1.0}, {70'001, 1.0}, {5003, 1e-30}}) {
      SCOPED_TRACE(sw::concat(dtype, " x ", count));
      Rig run = with_weights(GetParam(), "sgd", dtype, normal(count, 1));
      Values gradient = normal(count, 2, dtype, scale);
      gradient[count / 2] = count > 1 ? 0 : 3;
      run.step(gradient);
      expect_statistics(run.statistics("w.grad"), gradient);
      expect_statistics(run.statistics("w"), run.read("w"));
    }
  }
}

TEST_P(Guard, WithNoCheckABadGradientSkipsTheStepAndSaysSo) {
  Rig run = with_weights(GetParam(), "{type: adamw, schedule: {type: cosine, steps: 9}}",
                         DType::bf16, {1, 2, 3});
  run.step({1, 1, 1});
  const auto state = [&] {
    return std::vector{run.bytes("w"), run.bytes("w/master"), run.bytes("adamw/w/exp_avg"),
                       run.bytes("adamw/w/exp_avg_sq"), run.bytes("adamw/w/step")};
  };
  const auto before = state();
  const sw::Status status = run.step({1, INFINITY, 1});
  EXPECT_EQ(std::pair(status.steps, status.updates), std::pair(2L, 1L));
  EXPECT_EQ(state(), before);
  EXPECT_THAT(log,
              HasSubstr("step 2: 'w.grad': skipped: the gradient is not finite (0 NaN and 1 Inf"));
}

TEST_P(Guard, ALongRunOfSkipsHalts) {
  Rig run = with_weights(GetParam(), "sgd", DType::f32, {1});
  for (int i = 0; i < 99; ++i) run.step({NAN});
  run.step({1});
  for (int i = 0; i < 99; ++i) run.step({NAN});
  EXPECT_THAT(fault_of([&] { run.step({NAN}); }),
              HasSubstr("step 200: 100 steps in a row were skipped"));
}

TEST_P(Guard, ClippingScalesByTheGlobalNormAndThenClamps) {
  Rig run =
      rig("hooks: [{type: clip_grad_norm, max_norm: 6.5}, {type: clip_grad_value, clip_value: 5}, "
          "{type: sgd, lr: 1}]");
  run.add("w", DType::f32, {0, 0});
  run.add("other", DType::bf16, {0});
  run.prepare();
  run.write("other.grad", {4});
  EXPECT_EQ(run.step({3, -12}).grad_norm, 13);
  EXPECT_TRUE(are_close(run.read("w"), {-1.5, 5}, 1e-6));
  EXPECT_EQ(run.read("w.grad"), (Values{3, -12}));
  run.step({1, 1});
  EXPECT_TRUE(are_close(run.read("w"), {-2.5, 4}, 1e-6));
}

TEST_P(Guard, HugeGradientsAreClippedWithoutOverflow) {
  Rig run = with_weights(GetParam(), "{type: clip_grad_norm, max_norm: 1}, {type: sgd, lr: 1}",
                         DType::f32, Values(100));
  EXPECT_NEAR(run.step(Values(100, 1e20)).grad_norm, 1e21, 1e14);
  EXPECT_TRUE(are_close(run.read("w"), Values(100, -0.1), 1e-6));
}

TEST_P(Guard, GradientsThatWouldOverflowTheStateAreSkipped) {
  Rig run = with_weights(GetParam(), "adam", DType::f32, {1, 1});
  EXPECT_EQ(run.step({1e21, 1}).updates, 0);
  EXPECT_EQ(run.read("adam/w/exp_avg_sq"), (Values{0, 0}));
  EXPECT_THAT(log, AllOf(HasSubstr("'w.grad'"), HasSubstr("would overflow the optimizer's state")));
  Rig clamped =
      with_weights(GetParam(), "{type: clip_grad_value, clip_value: 1}, adam", DType::f32, {1, 1});
  EXPECT_EQ(clamped.step({1e21, 1}).updates, 1);
}

TEST_P(Guard, ACheckHaltsAndNamesTheFirstBadTensor) {
  Rig run = rig("hooks: [{type: check_numerics, exclude: scratch}, {type: sgd, lr: 1}]");
  run.add_tensor("scratch", run.make(DType::f32, {1}, {NAN}));
  run.add_tensor("logits", run.make(DType::f16, {2, 3}, Values(6)));
  run.add("early", DType::f32, {1});
  run.add("w", DType::f32, {1});
  run.prepare();
  run.step({1});
  run.write("early.grad", {NAN});
  EXPECT_THAT(fault_of([&] { run.step({NAN}); }), HasSubstr("step 2: 'w.grad': not finite"));

  run.write("early.grad", {1});
  EXPECT_THAT(fault_of([&] { run.step({1}); }), HasSubstr("step 2: 'w.grad'"))
      << "a halt is sticky";
  EXPECT_EQ(run.read("w")[0], 0);

  run.clear_halt();
  run.write("logits", {0, 0, 0, 0, INFINITY, NAN});
  EXPECT_THAT(
      fault_of([&] { run.step({NAN}); }),
      HasSubstr(
          "step 2: 'logits': not finite (1 NaN and 1 Inf among 6 values; the first is at [1, 1])"));
}

TEST_P(Guard, AnUpdateThatBreaksAWeightHaltsAndIsNeverSaved) {
  const Scratch scratch;
  for (const std::string option : {"state: full", "state: compact", "stochastic_rounding: true"}) {
    Rig run = with_weights(GetParam(), "{type: sgd, lr: 1e4, " + option + "}", DType::f16, {1, 1});
    run.save(scratch / "state");
    const std::string good = read_file(scratch / "state");
    EXPECT_THAT(fault_of([&] { run.step({0, 100}); }),
                HasSubstr("step 1: 'w': the update made a weight non-finite"));
    EXPECT_THAT(fault_of([&] { run.save(scratch / "state"); }),
                HasSubstr("cannot save with damaged weights"));
    EXPECT_EQ(read_file(scratch / "state"), good);
    run.load(scratch / "state");
    EXPECT_EQ(run.step({0, 0}).updates, 1);
  }
}

TEST_P(Guard, AStaticLossScaleIsDividedOut) {
  Rig run =
      with_weights(GetParam(), "{type: loss_scale, scale: 8, dynamic: false}, {type: sgd, lr: 1}",
                   DType::f32, {0});
  EXPECT_EQ(run.read("loss_scale")[0], 8);
  EXPECT_EQ(run.step({24}).grad_norm, 3);
  EXPECT_EQ(run.step({INFINITY}).loss_scale, 8);
  EXPECT_EQ(run.read("w")[0], -3);
}

TEST_P(Guard, ADynamicLossScaleAbsorbsOverflowsDownToItsFloor) {
  Rig run =
      with_weights(GetParam(),
                   "check_numerics, {type: sgd, lr: 1}, "
                   "{type: loss_scale, scale: 8, growth_interval: 2, hysteresis: 2, min_scale: 3}",
                   DType::f16, {0});
  Values scales;
  for (const char outcome : std::string("..x.xxxx")) {
    const double scale = run.read("loss_scale")[0];
    scales.push_back(run.step({outcome == 'x' ? INFINITY : scale}).loss_scale);
  }
  EXPECT_EQ(scales, (Values{8, 16, 16, 16, 16, 8, 4, 3}));
  EXPECT_EQ(run.read("w")[0], -3);
  EXPECT_THAT(fault_of([&] { run.step({INFINITY}); }), HasSubstr("step 9: 'w.grad'"));
}

TEST_P(Guard, ABadLossIsAFaultWhateverTheLossScale) {
  Rig run = with_weights(GetParam(), "check_numerics, loss_scale, sgd", DType::f16, {0});
  run.write("loss", {INFINITY});
  EXPECT_THAT(fault_of([&] { run.step({INFINITY}); }), HasSubstr("'loss': not finite (it is Inf)"));
  EXPECT_EQ(run.read("loss_scale")[0], 65536);
}

TEST_P(Guard, ASpikeIsSkippedButALastingRiseIsNot) {
  Rig run = with_weights(GetParam(), "skip_spikes, sgd", DType::f32, {0});
  for (const double wobble : normal(60, 1, DType::f64, 0.1)) run.step({1 + wobble});
  EXPECT_EQ(run.step({50}).updates, 60);
  EXPECT_THAT(log, HasSubstr("step 61: skipped: the gradient norm 50 is a spike"));
  EXPECT_EQ(run.step({1.2}).updates, 61);
  for (int i = 0; i < 40; ++i) run.step({50});
  EXPECT_GT(run.synchronize().updates, 61 + 20);
}

TEST_P(Guard, HooksThatNeedTheScanCannotHaveItOff) {
  EXPECT_THAT(
      error_of([] { rig("hooks: [{type: guard, scan: false}, check_numerics]").prepare(); }),
      HasSubstr("'check_numerics' needs scan: true"));
}

}  // namespace
}  // namespace test
