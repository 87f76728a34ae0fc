#include <bit>
#include <numbers>

#include "plugins/optimizer_reference.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Formulas);

const std::vector<std::pair<std::string, Reference::Settings>> kVariants = {
    {"adam", {}},
    {"adam", {{"lr", 0.01}, {"beta1", 0.8}, {"beta2", 0.9}, {"weight_decay", 0.1}, {"amsgrad", 1}}},
    {"adamw", {}},
    {"adamw", {{"lr", 0.01}, {"eps", 1e-3}, {"weight_decay", 0.5}, {"maximize", 1}}},
    {"sgd", {{"dampening", 0.5}}},
    {"sgd", {{"lr", 0.01}, {"momentum", 0.9}, {"dampening", 0.25}, {"weight_decay", 0.1}}},
    {"sgd", {{"momentum", 0.8}, {"nesterov", 1}}},
    {"adagrad", {}},
    {"adagrad", {{"lr_decay", 0.1}, {"weight_decay", 0.1}, {"initial_accumulator_value", 2}}},
    {"rmsprop", {}},
    {"rmsprop",
     {{"lr", 1e-3}, {"alpha", 0.9}, {"momentum", 0.5}, {"centered", 1}, {"weight_decay", 0.1}}},
    {"lion", {}},
    {"lion", {{"lr", 0.01}, {"beta1", 0.83}, {"beta2", 0.91}, {"weight_decay", 0.2}}},
    {"lamb", {}},
    {"lamb", {{"lr", 0.02}, {"weight_decay", 0}}}};

// The fp32 value behind a weight, from the documented layout of its master.
Values masters(Rig& run, const std::string& name) {
  Values weights = run.read(name);
  const DType dtype = run.tensor(name).dtype();
  if (dtype == DType::f16) return run.read(name + "/master");
  if (dtype != DType::bf16) return weights;
  const Values remainders = run.read(name + "/master");
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto high = std::bit_cast<int32_t>(static_cast<float>(weights[i]));
    weights[i] = std::bit_cast<float>(high + static_cast<int32_t>(remainders[i]));
  }
  return weights;
}

TEST_P(Formulas, AgreeWithFloat64InEveryDTypeWithinOneRun) {
  constexpr int kCount = 2053;
  const std::vector<std::pair<DType, DType>> pairs = {
      {DType::f64, DType::f64}, {DType::f32, DType::f32},  {DType::bf16, DType::bf16},
      {DType::f16, DType::f16}, {DType::bf16, DType::f32}, {DType::f32, DType::f16}};
  for (const auto& [type, settings] : kVariants) {
    const std::string yaml = Reference(type, settings, {}).yaml();
    Rig run = rig("hooks: [" + yaml + "]");
    std::vector<Reference> references;
    for (const auto& [weight, gradient] : pairs) {
      const Values initial = normal(kCount, references.size(), weight);
      run.add_parameter(sw::concat("p", references.size()), run.make(weight, {kCount}, initial),
                        run.make(gradient, {kCount}));
      references.emplace_back(type, settings, initial);
    }
    run.prepare();
    for (int step = 0; step < 20; ++step) {
      const Values drawn = normal(kCount, 50 + step);
      for (size_t i = 0; i < pairs.size(); ++i) {
        run.write(sw::concat("p", i, ".grad"), drawn);
        references[i].step(rounded(drawn, pairs[i].second));
      }
      run.step();
    }
    for (size_t i = 0; i < pairs.size(); ++i) {
      const std::string name = sw::concat("p", i);
      const double tolerance = i == 0 ? 1e-13 : 2e-6;
      EXPECT_TRUE(are_close(masters(run, name), references[i].weights, tolerance, tolerance))
          << yaml << name;
      EXPECT_TRUE(
          are_close(run.read(name), masters(run, name), epsilon(pairs[i].first) / 2, 0x1p-25))
          << yaml << name;
    }
  }
}

TEST_P(Formulas, ThreeSlicesGiveTheBitsOfOne) {
  constexpr int kCount = 40'011;
  for (const std::string optimizer :
       {"adamw", "adam, state: compact", "sgd, momentum: 0.9, stochastic_rounding: true", "adagrad",
        "rmsprop, state: bf16", "lion"}) {
    const auto train = [&](const std::string& slicer) {
      Rig run = rig("plugins: ['" + fixture("helpers") + "']\nhooks: [" + slicer +
                    "{type: " + optimizer + "}]");
      run.add("w", DType::bf16, normal(kCount, 1));
      run.prepare();
      for (int step = 0; step < 3; ++step) run.step(normal(kCount, 2 + step));
      EXPECT_EQ(run.statistics("w").count, kCount);
      return std::pair(run.bytes("w"),
                       run.has_tensor("w/master") ? run.bytes("w/master") : Bytes());
    };
    EXPECT_TRUE(train("thirds, ") == train("")) << optimizer;
  }
}

TEST_P(Formulas, SchedulesFollowTheUpdateCount) {
  const double cosine = (1 + std::cos(std::numbers::pi / 4)) / 2;
  const std::vector<std::pair<std::string, Values>> schedules = {
      {"constant, warmup: 4", {0.25, 0.5, 0.75, 1, 1, 1, 1}},
      {"linear, steps: 5, warmup: 1, final: 0.2", {1, 1, 0.8, 0.6, 0.4, 0.2, 0.2}},
      {"cosine, steps: 4", {1, cosine, 0.5, 1 - cosine, 0, 0, 0}},
      {"step, step_size: 2, gamma: 0.5, warmup: 2", {0.5, 1, 1, 1, 0.5, 0.5, 0.25}},
      {"wsd, steps: 6, warmup: 2, decay_steps: 2", {0.5, 1, 1, 1, 1, 0.5, 0}}};
  for (const auto& [schedule, expected] : schedules) {
    Rig run = rig("hooks: [{type: sgd, lr: 1, schedule: {type: " + schedule + "}}]");
    run.add("w", DType::f64, {0});
    run.prepare();
    Values moves;
    for (size_t i = 0; i < expected.size(); ++i) {
      run.write("w", {0});
      run.step({NAN});  // A skipped step does not move the schedule.
      run.step({-1});
      moves.push_back(run.read("w")[0]);
    }
    EXPECT_TRUE(are_close(moves, expected, 0, 1e-12)) << schedule;
  }
}

TEST_P(Formulas, OptionsThatDoNotGoTogetherAreRefused) {
  const auto refusal = [](const std::string& hook) {
    return error_of([&] { rig("hooks: [{type: " + hook + "}]").prepare(); });
  };
  EXPECT_THAT(refusal("adam, schedule: cosine"), HasSubstr("needs 'steps'"));
  EXPECT_THAT(refusal("adam, schedule: step"), HasSubstr("needs 'step_size'"));
  EXPECT_THAT(refusal("adam, schedule: {type: linear, steps: 5, warmup: 6}"),
              HasSubstr("longer than its 5 steps"));
  EXPECT_THAT(refusal("sgd, nesterov: true"), HasSubstr("nesterov needs a momentum"));
}

TEST_P(Formulas, EmaAveragesTheWeightsOfStepsThatUpdate) {
  constexpr int kCount = 3001;
  for (const DType dtype : sw::kFloatDTypes) {
    Rig run = rig("hooks: [{type: ema, decay: 0.75}, {type: sgd, lr: 0.1}]");
    run.add("w", dtype, normal(kCount, 1), 1);
    run.prepare();
    Values average;
    for (int step = 0; step < 4; ++step) {
      run.step(normal(kCount, 2 + step));
      const Values weights = run.read("w");
      if (step == 0) average = weights;
      for (int i = 0; i < kCount; ++i) average[i] = 0.75 * average[i] + 0.25 * weights[i];
      run.step(Values(kCount, NAN));
    }
    EXPECT_TRUE(are_close(run.read("ema/w/average"), average, 0, 1e-6)) << dtype;
  }
}

TEST_P(Formulas, SmallStateStaysCloseToFullState) {
  constexpr int kCount = 4099;
  constexpr int kSteps = 60;
  // The bound is on the error, as a share of the distance that the weights travel.
  const std::vector<std::pair<std::string, double>> options = {
      {"state: bf16", 0.01}, {"state: compact", 0.03}, {"stochastic_rounding: true", 0.1}};
  for (const auto& [option, bound] : options) {
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      const Values initial = normal(kCount, 1, dtype, 0.02);
      Reference reference("adamw", {}, initial);
      Rig run = rig("hooks: [{type: adamw, " + option + "}]");
      run.add("w", dtype, initial);
      run.prepare();
      for (int step = 0; step < kSteps; ++step) {
        Values gradient = normal(kCount, 2 + step);
        for (int i = 0; i < kCount; ++i)
          gradient[i] = rounded((gradient[i] + 0.5) * (1 + i % 7), dtype);
        run.step(gradient);
        reference.step(gradient);
      }
      const Values found = run.read("w");
      double error = 0;
      double travel = 0;
      for (int i = 0; i < kCount; ++i) {
        error += std::pow(found[i] - reference.weights[i], 2);
        travel += std::pow(initial[i] - reference.weights[i], 2);
      }
      EXPECT_LT(std::sqrt(error / travel), bound) << option << " " << dtype;
    }
  }
}

TEST_P(Formulas, ChangesBelowOneLastPlaceAddUpOnAverage) {
  constexpr int kCount = 4096;
  const auto mean = [](const Values& values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / kCount;
  };
  for (const DType dtype : {DType::f16, DType::bf16}) {
    Rig run = rig("hooks: [{type: sgd, lr: 1e-4, stochastic_rounding: true}]");
    run.add("w", dtype, Values(kCount, 1));
    run.prepare();
    EXPECT_FALSE(run.has_tensor("w/master"));
    run.write("w.grad", Values(kCount, 1));
    for (int step = 0; step < 200; ++step) run.end_step();
    EXPECT_NEAR(mean(run.read("w")), 0.98, 1e-3) << dtype;
  }
  // A slow second moment still decays: its step is a quarter of a bf16's last place or less.
  Rig run = rig("hooks: [{type: adam, state: bf16}]");
  run.add("w", DType::f32, Values(kCount));
  run.prepare();
  run.write("adam/w/exp_avg_sq", Values(kCount, 1));
  for (int step = 0; step < 200; ++step) run.end_step();
  EXPECT_NEAR(mean(run.read("adam/w/exp_avg_sq")), std::pow(0.999, 200), 3e-3);
}

}  // namespace
}  // namespace test
