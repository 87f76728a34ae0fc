// The generator, the fills and the sampler hook.
#include <set>
#include <stepwell/plugin/distributions.hpp>

#include "support/chi_square.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

namespace kit = sw::kit;

TEST(Generator, FillsWithTheWordsThatRandom123GivesOneAtATime) {
  const kit::Generator generator{.key = 0xfedcba9876543210, .call = 0x89abcdef01234567};
  for (const uint64_t first : {0UL, (1UL << 32) - 6, (1UL << 63) + 1}) {
    std::array<uint32_t, 4 * 19> words{};
    generator.fill(first, words.size() / 4, words.data());
    for (size_t i = 0; i < words.size(); ++i)
      EXPECT_EQ(words[i], generator(first + i / 4).words[i % 4]) << first << " " << i;
  }
}

TEST(ExactMath, AgreesWithTheStandardLibrary) {
  for (int i = 0; i < 9000; ++i) {
    const float x = -0.0137F * static_cast<float>(i);
    EXPECT_NEAR(kit::exact::exp2(x) / std::exp2(double{x}), 1, 3e-7);
  }
  EXPECT_EQ(kit::exact::exp2(0), 1);
  EXPECT_EQ(kit::exact::exp2(-INFINITY), 0);
  for (uint64_t word = 0; word <= UINT32_MAX; word += 1 + std::min(word, UINT32_MAX - word) / 97) {
    EXPECT_NEAR(kit::exact::reciprocal(kit::exponential(word)) * double{kit::exponential(word)}, 1,
                2e-7);
    const double share = static_cast<double>(word) * 0x1p-32;
    EXPECT_NEAR(kit::exponential(word) / -std::log1p(-share - 0x1p-33), 1, 5e-7) << word;
    EXPECT_NEAR(kit::exact::direction(word).x, std::cos(2 * std::numbers::pi * share), 2e-7);
    EXPECT_NEAR(kit::exact::direction(word).y, std::sin(2 * std::numbers::pi * share), 2e-7);
  }
}

ON_EACH_DEVICE(Fills);

constexpr int64_t kCount = 50'001;

TEST_P(Fills, FollowTheirDistributions) {
  // `share_below` maps the values onto [0, 1), where they should be flat.
  const auto misfit_of = [](const std::string& op, const std::string& options,
                            const auto& share_below) {
    Values cells = check({op, {}, {{DType::f32, {kCount}}}, options});
    for (double& cell : cells) cell = std::floor(100 * share_below(cell));
    return misfit(histogram(cells, 100), Values(100, 1));
  };
  const auto uniform = [](double x) { return (x + 2) / 8; };
  const auto gaussian = [](double x) { return std::erfc((3 - x) / 2 / std::sqrt(2)) / 2; };
  EXPECT_LT(misfit_of("uniform", "{low: -2, high: 6}", uniform), kMisfitLimit);
  EXPECT_GT(misfit_of("uniform", "{low: -2, high: 5.8}", uniform), kMisfitLimit);
  EXPECT_LT(misfit_of("normal", "{mean: 3, std: 2}", gaussian), kMisfitLimit);
  EXPECT_GT(misfit_of("normal", "{mean: 3, std: 1.9}", gaussian), kMisfitLimit);

  EXPECT_LT(std::ranges::max(check({"uniform", {}, {{DType::bf16, {kCount}}}})), 1);
  EXPECT_LT(misfit(histogram(check({"dropout_mask", {}, {{DType::u8, {kCount}}}, "p: 0.3"}), 2),
                   {0.3, 0.7}),
            kMisfitLimit);
  EXPECT_LT(misfit(histogram(check({"dropout_mask", {}, {{DType::f16, {kCount}}}, "p: 0.75"}), 5),
                   {3, 0, 0, 0, 1}),
            kMisfitLimit);
  EXPECT_LT(
      misfit(histogram(check({"uniform_indices", {}, {{DType::i64, {kCount}}}, "bound: 101"}), 101),
             Values(101, 1)),
      kMisfitLimit);
}

TEST_P(Fills, HaveTheCpusBits) {
  const std::vector<std::tuple<std::string, DType, std::string>> fills = {
      {"uniform", DType::f32, "low: -3"},
      {"normal", DType::f32, ""},
      {"normal", DType::f16, ""},
      {"dropout_mask", DType::bf16, "p: 0.1"},
      {"uniform_indices", DType::i64, "bound: 1e15"},
      {"shuffled_indices", DType::i64, "bound: 1e15"},
      {"shuffled_indices", DType::i32, "bound: 777"}};
  for (const auto& fill : fills) {
    const auto filled = [&](Rig run) {
      const Tensor output = run.make(std::get<1>(fill), {kCount});
      run.plan(std::get<0>(fill), {}, {output}, std::get<2>(fill)).enqueue();
      return run.bytes(output);
    };
    EXPECT_TRUE(filled(rig()) == filled(Rig("cpu", "threads: 3"))) << std::get<0>(fill);
  }
}

TEST_P(Fills, EveryOrderOfAnEpochIsEquallyLikely) {
  const Values drawn = check({"shuffled_indices", {}, {{DType::i32, {6000, 4}}}, "bound: 4"});
  Values counts(256), possible(256);
  for (size_t i = 0; i < drawn.size(); i += 4)
    ++counts[static_cast<int>(drawn[i] * 64 + drawn[i + 1] * 16 + drawn[i + 2] * 4 + drawn[i + 3])];
  for (int code = 0; code < 256; ++code)
    possible[code] = std::set{code / 64, code / 16 % 4, code / 4 % 4, code % 4}.size() == 4 ? 1 : 0;
  EXPECT_LT(misfit(counts, possible), kMisfitLimit);
}

TEST_P(Fills, ANamedOpGoesOnWithItsSequenceAfterALoad) {
  const Scratch scratch;
  const auto next = [](Rig& run) {
    const Tensor output = run.make(DType::i64, {1, 16});
    run.plan("multinomial", {run.make(DType::f32, {1, 99}, Values(99, 1))}, {output},
             "{replacement: true, name: mine}")
        .enqueue();
    return run.read(output);
  };
  Rig first = rig();
  first.prepare();
  const Values before = next(first);
  first.save(scratch / "state");
  Rig second = rig();
  second.prepare();
  second.load(scratch / "state");
  const Values after = next(second);
  EXPECT_EQ(after, next(first));
  EXPECT_NE(after, before);
}

ON_EACH_DEVICE(SamplerHook);

// Of its 1,003 rows, 3 are in one class, 100 in another, and the rest in a third.
Rig sampler(const std::string& device, const std::string& mode, const std::string& more = "") {
  Rig run(device, "hooks: [{type: sampler, batch_size: 100, mode: " + mode + "}" + more + "]");
  Values labels(1003, 7);
  for (int i = 0; i < 103; ++i) labels[i * 9] = i < 3 ? -1 : 40;
  run.add_table("data.labels", run.make(DType::i32, {1003}, labels));
  run.add_table("row_weights", run.make(DType::f32, {1003}, integers(1003, 3, 1)));
  run.prepare();
  return run;
}

Values batches(Rig& run, int count) {
  Values rows;
  for (int i = 0; i < count; ++i) {
    run.step();
    std::ranges::copy(run.read("batch.indices"), std::back_inserter(rows));
  }
  return rows;
}

TEST_P(SamplerHook, ShuffledEpochsHaveEachRowOnce) {
  Rig run = sampler(GetParam(), "shuffled");
  const Values rows = batches(run, 31);
  std::set<Values> orders;
  for (int64_t epoch = 0; epoch < 3; ++epoch) {
    const Values order(rows.begin() + epoch * 1003, rows.begin() + (epoch + 1) * 1003);
    EXPECT_THAT(histogram(order, 1003), testing::Each(1));
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 3);
}

TEST_P(SamplerHook, TheOtherModesDrawInTheirProportions) {
  Values balanced(1003, 1.0 / 900);
  for (int i = 0; i < 103; ++i) balanced[i * 9] = i < 3 ? 1.0 / 3 : 1.0 / 100;
  for (const auto& [mode, weights] : {std::pair("uniform", Values(1003, 1)),
                                      {"weighted", integers(1003, 3, 1)},
                                      {"balanced", balanced}}) {
    Rig run = sampler(GetParam(), mode);
    EXPECT_LT(misfit(histogram(batches(run, 200), 1003), weights), kMisfitLimit) << mode;
  }
}

TEST_P(SamplerHook, EachModeResumesExactlyAndOnTheOtherDevice) {
  const Scratch scratch;
  for (const char* mode : {"uniform", "shuffled", "weighted", "balanced"}) {
    Rig run = sampler(GetParam(), mode);
    batches(run, 7);
    run.save(scratch / "state");
    Rig resumed = sampler("cpu", mode);
    resumed.load(scratch / "state");
    EXPECT_EQ(batches(resumed, 7), batches(run, 7)) << mode;
  }
}

TEST_P(SamplerHook, TwoSamplersAndTwoMicroBatchesAllDifferEagerOrReplayed) {
  const auto drawn = [](bool replayed) {
    Rig run =
        sampler(GetParam(), "weighted",
                ", {type: sampler, name: other, batch_size: 100, mode: weighted, output: more}");
    const Tensor first = run.make(DType::i64, {100});
    const auto step = [&](sw::Stream stream) {
      run.begin_step(stream);
      run.copy(first, run.tensor("batch.indices"), stream);
      run.begin_step(stream);
      run.end_step(stream);
    };
    const sw::Graph graph = run.capture(step);
    std::vector<Values> all;
    for (int i = 0; i < 3; ++i) {
      replayed ? graph.launch() : step(nullptr);
      all.insert(all.end(), {run.read(first), run.read("batch.indices"), run.read("more")});
    }
    return all;
  };
  const auto all = drawn(true);
  EXPECT_EQ(all, drawn(false));
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 9);
}

}  // namespace
}  // namespace test
