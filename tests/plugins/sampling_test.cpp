#include "support/chi_square.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Sampling);

TEST_P(Sampling, MultinomialDrawsInProportion) {
  constexpr int64_t kDraws = 100'000;
  for (const DType dtype : sw::kFloatDTypes) {
    Values weights(1003);
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] = i % 5 == 4 ? 0 : rounded(1.0 / static_cast<double>(i + 1), dtype);
    const Values drawn = check({"multinomial",
                                {{dtype, {1, 1003}, weights}},
                                {{DType::i32, {1, kDraws}}},
                                "replacement: true"});
    EXPECT_LT(misfit(histogram(drawn, 1003), weights), kMisfitLimit) << dtype;
  }
}

TEST_P(Sampling, UniformIndicesAreUniform) {
  const Values drawn = check({"uniform_indices", {}, {{DType::i64, {50'001}}}, "bound: 101"});
  EXPECT_LT(misfit(histogram(drawn, 101), Values(101, 1)), kMisfitLimit);
}

TEST_P(Sampling, ABadRowIsNamed) {
  for (const double bad : Values{NAN, INFINITY, -1, 0}) {
    Rig run = rig();
    const Tensor drawn = run.make(DType::i64, {3, 2});
    run.plan("multinomial", {run.make(DType::f32, {3, 2}, {0, 1, 0, bad, 1, -0.0})}, {drawn},
             "replacement: true")
        .enqueue();
    EXPECT_THAT(fault_of([&] { run.synchronize(); }), HasSubstr("multinomial: row 1 has"));
    EXPECT_EQ(run.read(drawn), (Values{1, 1, 0, 0, 0, 0}));
  }
}

}  // namespace
}  // namespace test
