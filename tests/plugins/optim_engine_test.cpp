#include "plugins/optimizer_reference.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Engine);

TEST_P(Engine, AnEmptyTensorHidesNoOther) {
  Rig run = rig("hooks: [{type: sgd, lr: 1}]");
  run.add("w", DType::f32, {1, 2, 3, 4});
  run.add("empty", DType::f32, {});
  run.prepare();
  run.step({1, 1, 1, 1});
  EXPECT_EQ(run.read("w"), (Values{0, 1, 2, 3}));
}

TEST_P(Engine, UpdatesAnyNumberOfTensors) {
  constexpr int64_t kTensors = 1500;
  Rig run = rig("hooks: [check_numerics, {type: sgd, lr: 1}]");
  const Values gradients = integers(kTensors * 3, 9, 1);
  const Tensor all_weights = run.make(DType::f32, {kTensors, 3}, Values(kTensors * 3));
  const Tensor all_gradients = run.make(DType::f32, {kTensors, 3}, gradients);
  for (int64_t i = 0; i < kTensors; ++i) {
    run.add_parameter(sw::concat("p", i), all_weights.rows(i, i + 1), all_gradients.rows(i, i + 1));
  }
  run.prepare();
  EXPECT_NEAR(
      run.step().grad_norm,
      std::sqrt(std::inner_product(gradients.begin(), gradients.end(), gradients.begin(), 0.0)),
      1e-9);
  Values expected = gradients;
  for (double& value : expected) value = -value;
  EXPECT_EQ(run.read(all_weights), expected);
  run.write("p1234.grad", {0, 0, NAN});
  EXPECT_THAT(fault_of([&] { run.step(); }), HasSubstr("'p1234.grad'"));
}

TEST_P(Engine, ANewRateBetweenReplaysGivesTheEagerBits) {
  const Values gradient = normal(777, 2, DType::f32);
  const auto train = [&](bool replayed) {
    Rig run = rig("hooks: [adamw]");
    run.add("w", DType::f32, normal(777, 1));
    run.prepare();
    run.write("w.grad", gradient);
    const sw::Stream stream = run.create_stream();
    const sw::Graph graph = run.capture([&](sw::Stream on) { run.end_step(on); });
    for (int step = 1; step <= 5; ++step) {
      run.set_hyperparameter("adamw.lr", 0.01 * step, stream);
      run.set_hyperparameter("adamw.weight_decay", 0, stream);
      replayed ? graph.launch(stream) : run.end_step(stream);
    }
    return run.read("w");
  };
  // Only if bias correction advances does each step move a weight by exactly its rate.
  Values expected = normal(777, 1, DType::f32);
  for (size_t i = 0; i < expected.size(); ++i)
    expected[i] -= 0.15 * gradient[i] / (std::fabs(gradient[i]) + 1e-8);
  EXPECT_EQ(train(true), train(false));
  EXPECT_TRUE(are_close(train(true), expected, 0, 2e-6));
}

TEST_P(Engine, ABadHyperparameterIsRefused) {
  Rig run = rig("hooks: [sgd]");
  EXPECT_THAT(error_of([&] { run.set_hyperparameter("sgd.lr", -1); }),
              HasSubstr("must be a number from 0"));
  EXPECT_THAT(error_of([&] { run.set_hyperparameter("sgd.momentum", 0.9); }),
              HasSubstr("must stay zero"));
  EXPECT_THAT(error_of([&] { run.set_hyperparameter("sgd.lrr", 1); }),
              HasSubstr("did you mean 'sgd.lr'?"));
}

TEST_P(Engine, AZeroGradientLeavesHalfWeightsAlone) {
  Rig run = rig("hooks: [{type: adam, eps: 1e-8}]");
  run.add("w", DType::f16, {1, -2, 0.5});
  run.prepare();
  run.step();
  EXPECT_EQ(run.read("w"), (Values{1, -2, 0.5}));
}

TEST_P(Engine, EachParameterCountsOnlyItsOwnUpdates) {
  Rig run = rig("hooks: [{type: adamw, lr: 0.1}]");
  const std::array dtypes = {DType::f32, DType::f16, DType::bf16};
  for (const DType dtype : dtypes) run.add(sw::concat(dtype), dtype, {1, 2});
  run.prepare();
  Reference always("adamw", {{"lr", 0.1}}, {1, 2});
  Reference sometimes = always;
  const Tensor moved = run.make(DType::f32, {2}, {}, 1);
  for (int step = 0; step < 7; ++step) {
    const Values gradient = {1.0 + step, -0.5};
    const bool present = step % 3 == 2;
    for (const DType dtype : dtypes) run.write(sw::concat(dtype, ".grad"), gradient);
    run.write(moved, present ? gradient : Values{NAN, NAN});
    run.set_gradients({{"f32", present ? std::optional(moved) : std::nullopt}});
    EXPECT_NEAR(run.step().grad_norm,
                std::hypot(gradient[0], gradient[1]) * std::sqrt(present ? 3 : 2), 1e-5);
    always.step(gradient);
    if (present) sometimes.step(gradient);
  }
  EXPECT_TRUE(are_close(run.read("f32"), sometimes.weights, 1e-6));
  EXPECT_TRUE(are_close(run.read("f16/master"), always.weights, 1e-5));
  EXPECT_EQ(run.read("adamw/f32/step")[0], 2);
  EXPECT_EQ(run.read("adamw/bf16/step")[0], 7);
}

TEST_P(Engine, SmallUpdatesAddUpInTheMaster) {
  Rig run = rig("hooks: [{type: adam, lr: 1e-4}]");
  run.add("w", DType::bf16, {1});
  run.prepare();
  for (int step = 0; step < 100; ++step) run.step({1});
  EXPECT_EQ(run.read("w")[0], rounded(0.99, DType::bf16));
  EXPECT_NEAR(run.read("w")[0] + run.read("w/master")[0] * 0x1p-24, 0.99, 5e-6);
}

TEST_P(Engine, ViewsGiveTheBitsOfContiguousTensors) {
  constexpr int64_t kCount = int64_t{7} * 5 * 23 * 29;
  for (const std::string state : {"full", "compact"}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const auto train = [&](int offset, const Shape& strides) {
        Rig run = rig("hooks: [{type: clip_grad_norm, max_norm: 1}, {type: adamw, state: " + state +
                      "}]");
        const auto view = [&](int seed) {
          return Tensor(run.make(dtype, {kCount}, normal(kCount, seed), offset).data(), dtype,
                        {7, 5, 23, 29}, run.device(), strides);
        };
        run.add_parameter("w", view(1), view(2));
        run.prepare();
        run.step();
        run.step();
        return std::pair(run.bytes("w"), run.bytes("adamw/w/exp_avg_sq"));
      };
      const auto plain = train(0, {});
      for (int offset = 1; offset <= 7; ++offset) EXPECT_TRUE(train(offset, {}) == plain) << offset;
      EXPECT_TRUE(train(0, {1, 7, 35, 805}) == plain) << "transposed";
      EXPECT_TRUE(train(0, {3335, 1, 145, 5}) == plain) << "channels-last";
    }
  }
}

TEST_P(Engine, ALayoutThatCannotBeServedIsRefusedByName) {
  Rig run = rig("hooks: [sgd]");
  const auto view = [&](const Shape& strides) {
    return Tensor(run.allocate(DType::f32, {12}).data(), DType::f32, {2, 3}, run.device(), strides);
  };
  EXPECT_THAT(error_of([&] { run.add_parameter("a", view({1, 2}), view({3, 1})); }),
              HasSubstr("'a' and its gradient are in different memory orders"));
  EXPECT_THAT(error_of([&] { run.add_parameter("b", view({6, 2}), view({6, 2})); }),
              HasSubstr("'b' or its gradient has gaps"));
  const Tensor tied = view({});
  run.add_parameter("embed", tied, view({}));
  run.add_parameter("head", tied, view({}));
  EXPECT_THAT(error_of([&] { run.prepare(); }), HasSubstr("'embed' and 'head' share memory"));
}

TEST_P(Engine, AWeightThatTheCallerWritesWinsOverItsMaster) {
  for (const std::string state : {"full", "compact"}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      Rig run = rig("hooks: [{type: sgd, lr: 1, state: " + state + "}]");
      run.add("w", dtype, {1, 1, 1, 1});
      run.prepare();
      run.step({1e-4, 1e-4, -1e-4, -1e-4});
      run.write("w", {0, 5, -0.0, -3});
      run.step({0.25, 0.25, 0.25, 0.25});
      EXPECT_EQ(run.read("w"), (Values{-0.25, 4.75, -0.25, -3.25})) << state << " " << dtype;
    }
  }
}

TEST_P(Engine, GradientsAreZeroedEvenOnASkippedStep) {
  constexpr int kCount = 1501;
  Rig run = rig("hooks: [{type: sgd, lr: 1, zero_grad: true}]");
  run.add("w", DType::bf16, Values(kCount));
  run.prepare();
  Values gradient(kCount, 2);
  gradient[700] = INFINITY;
  EXPECT_EQ(run.step(gradient).updates, 0);
  EXPECT_THAT(run.read("w.grad"), testing::Each(0));
  EXPECT_EQ(run.step(Values(kCount, 2)).updates, 1);
  EXPECT_THAT(run.read("w.grad"), testing::Each(0));
  EXPECT_THAT(run.read("w"), testing::Each(-2));
}

TEST_P(Engine, PatternsDivideParametersAmongOptimizers) {
  const auto prepared = [](const std::string& yaml) {
    Rig run = rig(yaml);
    for (const char* name : {"embed", "fc.weight", "fc.bias"}) {
      run.add(name, DType::f32, {0});
      run.write(name + std::string(".grad"), {4});
    }
    run.prepare();
    return run;
  };
  Rig run = prepared(R"(
    frozen: [embed]
    hooks: [{type: sgd, lr: 1, exclude: '*.bias'}, {type: lion, lr: 0.5, params: ['*.bias']}])");
  run.write("embed.grad", {NAN});
  run.step();
  EXPECT_EQ((Values{run.read("embed")[0], run.read("fc.weight")[0], run.read("fc.bias")[0]}),
            (Values{0, -4, -0.5}));

  const auto refusal = [&](const std::string& yaml) { return error_of([&] { prepared(yaml); }); };
  EXPECT_THAT(refusal("hooks: [{type: sgd, params: 'fc.*'}]"),
              HasSubstr("no optimizer claims the parameter 'embed'"));
  EXPECT_THAT(refusal("hooks: [sgd, {type: adam, params: embed}]"),
              HasSubstr("claimed by both 'sgd' and 'adam'"));
  EXPECT_THAT(refusal("hooks: [{type: sgd, exclude: '*.gain'}]"),
              HasSubstr("'*.gain' matches nothing"));
  EXPECT_THAT(refusal("frozen: [head]\nhooks: [sgd]"),
              HasSubstr("'head' in 'frozen' matches no parameter"));
}

TEST(EngineOnCpu, TheNumberOfThreadsChangesNoBit) {
  constexpr int kCount = 300'001;
  const auto train = [](int threads) {
    Rig run("cpu", sw::concat("threads: ", threads,
                              "\nhooks: [{type: clip_grad_norm, max_norm: 1}, lamb]"));
    run.add("w", DType::f32, normal(kCount, 1));
    run.prepare();
    const double norm = run.step(normal(kCount, 2)).grad_norm;
    return std::pair(norm, run.bytes("w"));
  };
  EXPECT_TRUE(train(1) == train(5));
}

}  // namespace
}  // namespace test
