#include "support/chi_square.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Prepared);

struct Sampler {
  Sampler(const std::string& device, DType dtype, const Values& initial)
      : run(device, ""),
        weights(run.make(dtype, {std::ssize(initial)}, initial)),
        sums(run.make(DType::f64, {std::ssize(initial) / 15 + 16})) {
    run.plan("prepare_weights", {weights}, {sums}).enqueue();
  }

  void update(const Values& indices, const Values& values) {
    const Shape shape = {std::ssize(indices)};
    run.plan("update_weights",
             {run.make(weights.dtype(), shape, values), run.make(DType::i32, shape, indices)},
             {weights, sums})
        .enqueue();
  }
  std::pair<Values, Values> draw(int64_t count) {
    const Tensor indices = run.make(DType::i64, {count});
    const Tensor probabilities = run.make(DType::f64, {count});
    run.plan("draw_prepared", {weights, sums}, {indices, probabilities}).enqueue();
    run.synchronize();
    return {run.read(indices), run.read(probabilities)};
  }

  Rig run;
  Tensor weights, sums;
};

TEST_P(Prepared, DrawsInProportionAsTheCpuDoesAndGivesEachProbability) {
  for (const DType dtype : sw::kFloatDTypes) {
    for (const int64_t count : {1, 17, 5003}) {
      Values weights(count);
      for (int64_t i = 0; i < count; ++i)
        weights[i] = i % 3 == 1 ? 0 : rounded(1.0 / static_cast<double>(i + 1), dtype);
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      const auto found = Sampler(GetParam(), dtype, weights).draw(30'000);
      EXPECT_TRUE(found == Sampler("cpu", dtype, weights).draw(30'000));
      EXPECT_LT(misfit(histogram(found.first, count), weights), kMisfitLimit);
      Values expected;
      for (const double index : found.first)
        expected.push_back(weights[static_cast<int64_t>(index)] / total);
      EXPECT_TRUE(are_close(found.second, expected, 1e-12));
      weights[0] *= 1.5;
      EXPECT_TRUE(count == 1 || misfit(histogram(found.first, count), weights) > kMisfitLimit)
          << "a bias must show";
    }
  }
}

TEST_P(Prepared, AMillionUpdatesLeaveTheTotalExactAndNoZeroIsDrawn) {
  constexpr int64_t kCount = 4099;
  Values weights(kCount, 1e30);
  Sampler sampler(GetParam(), DType::f32, weights);
  for (int round = 0; round < 40; ++round) {
    const int64_t size = round % 2 == 0 ? 50'000 : 500;
    const Values indices = integers(size, kCount, round);
    const Values values = integers(size, 4, 100 + round);
    sampler.update(indices, values);
    for (int64_t i = 0; i < size; ++i) weights[static_cast<int64_t>(indices[i])] = values[i];
  }
  EXPECT_TRUE(sampler.run.read(sampler.weights) == weights);
  EXPECT_EQ(sampler.run.read(sampler.sums)[0],
            std::accumulate(weights.begin(), weights.end(), 0.0));
  EXPECT_LT(misfit(histogram(sampler.draw(200'000).first, kCount), weights), kMisfitLimit);
}

TEST_P(Prepared, BadInputIsAFaultThatChangesNothing) {
  const auto fault = [](const Values& initial, const Values& indices, const Values& values) {
    Sampler sampler(GetParam(), DType::f32, initial);
    sampler.update(indices, values);
    std::string message = fault_of([&] { sampler.draw(4); });
    EXPECT_TRUE(are_close(sampler.run.read(sampler.weights), initial, 0));
    return message;
  };
  EXPECT_THAT(fault({1, 2}, {0, 2}, {1, 5}),
              HasSubstr("update_weights: index 2 at position 1 is outside the 2 weights"));
  EXPECT_THAT(fault({1, 2}, {1}, {-1}),
              HasSubstr("update_weights: the weight for index 1 is negative"));
  EXPECT_THAT(fault({1, NAN}, {}, {}), HasSubstr("prepare_weights: the weight for index 1"));
  EXPECT_THAT(fault({0, 0}, {}, {}),
              HasSubstr("draw_prepared: the weights have no finite total above zero"));
}

}  // namespace
}  // namespace test
