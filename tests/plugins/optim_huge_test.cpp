// Tensors past 2^31 and 2^32 elements. The largest case needs 69 GB of GPU memory.
#include "plugins/optimizer_reference.hpp"
#include "support/huge.hpp"

namespace test {
namespace {

DEVICE_SUITE(HugeOptimizer, "cuda");

TEST_P(HugeOptimizer, EveryElementMoves) {
  // A prime period, so that an index that wraps lands on another value.
  constexpr int64_t kPeriod = 1009;
  const Values weights = normal(kPeriod, 1, DType::f16);
  const Values gradients = normal(kPeriod, 2, DType::f16);
  Reference reference("adamw", {{"lr", 0.1}}, weights);
  reference.step(gradients);
  reference.step(gradients);
  for (const int64_t count : {int64_t{2'359'332'864}, (int64_t{1} << 32) + 1}) {
    Rig run = rig("hooks: [check_numerics, {type: adamw, lr: 0.1}]");
    run.add_parameter("w", repeated(run, DType::f16, count, weights),
                      repeated(run, DType::f16, count, gradients));
    run.prepare();
    run.step();
    run.step();
    for (const int64_t at : {0L, (1L << 31) - 1, 1L << 31, (1L << 32) - 1, 1L << 32, count - 1}) {
      if (at >= count) continue;
      EXPECT_NEAR(element(run, run.tensor("w/master"), at), reference.weights[at % kPeriod], 2e-6)
          << at;
      EXPECT_NEAR(element(run, run.tensor("w"), at), reference.weights[at % kPeriod], 2e-3) << at;
    }
    const double mean =
        std::accumulate(reference.weights.begin(), reference.weights.end(), 0.0) / kPeriod;
    EXPECT_EQ(run.statistics("w").count, count);
    EXPECT_NEAR(run.statistics("w").mean(), mean, 3e-5);

    run.write(run.tensor("w.grad").rows(count - 1, count), {NAN});
    EXPECT_THAT(fault_of([&] { run.step(); }), HasSubstr(sw::concat("[", count - 1, "]")));
  }
}

TEST_P(HugeOptimizer, TheNormOfManyOnesIsRight) {
  constexpr int64_t kCount = 2'476'250'368;
  Rig run = rig("hooks: [sgd]");
  run.add_parameter("w", run.allocate(DType::bf16, {kCount}),
                    repeated(run, DType::bf16, kCount, {1}));
  run.prepare();
  EXPECT_NEAR(run.step().grad_norm, 49761.9, 0.05);
}

}  // namespace
}  // namespace test
