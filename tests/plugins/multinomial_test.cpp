#include <set>

#include "support/chi_square.hpp"
#include "support/huge.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Multinomial);

constexpr const char* kWith = "replacement: true";
constexpr const char* kWithout = "replacement: false";

// The indices of `calls` calls, over `rows` views of one row.
Values draw(Rig run, DType dtype, const Values& weights, int64_t rows, int64_t per_row,
            const std::string& options, int calls = 1) {
  const int64_t count = std::ssize(weights);
  const Tensor input(run.make(dtype, {count}, weights).data(), dtype, {rows, count}, run.device(),
                     {0, 1});
  const Tensor output = run.make(DType::i32, {rows, per_row});
  const sw::Op op = run.plan("multinomial", {input}, {output}, "{" + options + "}");
  Values all;
  for (int call = 0; call < calls; ++call) {
    op.enqueue();
    run.synchronize();
    std::ranges::copy(run.read(output), std::back_inserter(all));
  }
  return all;
}

Values first_of_each_row(const Values& drawn, size_t per_row) {
  Values firsts;
  for (size_t i = 0; i < drawn.size(); i += per_row) firsts.push_back(drawn[i]);
  return firsts;
}

std::vector<Values> flat_zipf_and_one_dominant(int64_t count) {
  Values zipf(count);
  for (int64_t i = 0; i < count; ++i)
    zipf[i] = rounded(1.0 / static_cast<double>(i + 1), DType::f32);
  Values dominant(count, 1);
  dominant[count * 2 / 3] = 3.0 * static_cast<double>(count);
  return {Values(count, 1), zipf, dominant};
}

// What a faulty sampler would draw from: the first half counts twice.
Values biased(Values weights) {
  for (size_t i = 0; i < weights.size() / 2; ++i) weights[i] *= 2;
  return weights;
}

struct Path {
  int64_t categories, rows, per_row;
  std::string options;
};

// On the GPU each of these is another set of kernels or tables.
const std::vector<Path> kPaths = {
    {29, 20'000, 1, kWith},     {101, 2001, 10, kWith},    {500, 131, 160, kWith},
    {1003, 200, 100, kWith},    {1003, 1, 20'000, kWith},  {5003, 1200, 16, kWith},
    {20'011, 300, 64, kWith},   {5003, 5, 4000, kWith},    {20'011, 5, 4500, kWith},
    {20'011, 1, 20'000, kWith}, {61, 20'000, 2, kWithout}, {600, 12'000, 2, kWithout}};

TEST_P(Multinomial, EachPathDrawsInProportionAndABiasedSamplerWouldBeCaught) {
  for (const Path& path : kPaths) {
    for (const Values& weights : flat_zipf_and_one_dominant(path.categories)) {
      const auto misfit_of = [&](const Values& given) {
        const Values drawn = draw(rig(), DType::f32, given, path.rows, path.per_row, path.options);
        return misfit(
            histogram(path.options == kWith ? drawn : first_of_each_row(drawn, path.per_row),
                      weights.size()),
            weights);
      };
      SCOPED_TRACE(
          sw::concat(path.rows, " x ", path.categories, " / ", path.per_row, " ", path.options));
      EXPECT_LT(misfit_of(weights), kMisfitLimit);
      EXPECT_GT(misfit_of(biased(weights)), kMisfitLimit);
    }
  }
}

TEST_P(Multinomial, OrderedPairsHaveTheirExactProbabilities) {
  constexpr int64_t kLive = 5;
  // Short rows, long ones that are ranked, and long ones that are sorted. The other weights are too
  // small to come first.
  for (const Path& path :
       {Path{5, 4000, 2, kWithout}, {700, 4000, 2, kWithout}, {520, 4000, 260, kWithout}}) {
    for (const Values& live : flat_zipf_and_one_dominant(kLive)) {
      const double total = std::accumulate(live.begin(), live.end(), 0.0);
      Values exact;
      for (int first = 0; first < kLive; ++first) {
        for (int second = 0; second < kLive; ++second)
          exact.push_back(
              first == second ? 0 : live[first] / total * live[second] / (total - live[first]));
      }
      const auto misfit_of = [&](const Values& given) {
        const int64_t spacing = path.categories / kLive;
        Values weights(path.categories, 1e-30);
        for (int i = 0; i < kLive; ++i) weights[i * spacing] = given[i];
        const Values drawn =
            draw(rig(), DType::f32, weights, path.rows, path.per_row, path.options);
        Values counts(kLive * kLive);
        for (size_t i = 0; i < drawn.size(); i += path.per_row) {
          ++counts[static_cast<int64_t>(drawn[i]) / spacing * kLive +
                   static_cast<int64_t>(drawn[i + 1]) / spacing];
        }
        return misfit(counts, exact);
      };
      EXPECT_LT(misfit_of(live), kMisfitLimit) << path.categories;
      EXPECT_GT(misfit_of(biased(live)), kMisfitLimit) << path.categories;
    }
  }
}

TEST_P(Multinomial, TheWholeRangeOfEachDTypeIsDrawnInProportion) {
  const std::vector<std::pair<DType, double>> units = {
      {DType::f64, 4e307},    {DType::f64, 5e-324},  {DType::f32, 0x1p125},
      {DType::f32, 0x1p-149}, {DType::f16, 0x1p-24}, {DType::bf16, 0x1p-133}};
  for (const auto& [dtype, unit] : units) {
    const Values shares = {1, 0, 4, 2, 3};
    Values weights = shares;
    for (double& weight : weights) weight *= unit;
    EXPECT_LT(misfit(histogram(draw(rig(), dtype, weights, 1, 9000, kWith), 5), shares),
              kMisfitLimit)
        << unit;
    EXPECT_LT(
        misfit(histogram(first_of_each_row(draw(rig(), dtype, weights, 9000, 2, kWithout), 2), 5),
               shares),
        kMisfitLimit)
        << unit;
  }
}

TEST_P(Multinomial, EveryPathIsTheSameAlignedOrNotEagerOrReplayed) {
  for (const Path& path : kPaths) {
    const int64_t rows = std::min<int64_t>(path.rows, 3);
    const Values drawn =
        check({"multinomial",
               {{DType::bf16, {rows, path.categories}, integers(rows * path.categories, 4, 1)}},
               {{DType::i64, {rows, path.per_row}}},
               path.options});
    EXPECT_LT(std::ranges::max(drawn), path.categories);
  }
}

TEST_P(Multinomial, AZeroWeightIsNeverDrawn) {
  EXPECT_THAT(draw(rig(), DType::f32, {0, 1}, 100'000, 1, kWith, 5), testing::Each(1));
}

TEST_P(Multinomial, CallsNeitherRepeatNorOverlap) {
  constexpr int64_t kCategories = 1'000'000;
  constexpr int64_t kDraws = 100'000;
  constexpr int kCalls = 100;
  for (const bool replaces : {true, false}) {
    const Values drawn = draw(rig(), DType::f32, Values(kCategories, 1), 1, kDraws,
                              replaces ? kWith : kWithout, kCalls);
    Values expected = {replaces ? std::exp(-10)
                                : std::pow(0.9, kCalls)};  // Poisson(10), or Binomial(100, 0.1).
    for (int k = 1; k < 60; ++k)
      expected.push_back(expected.back() * (replaces ? 10.0 : (kCalls + 1 - k) / 9.0) / k);
    EXPECT_LT(misfit(histogram(histogram(drawn, kCategories), 60), expected), kMisfitLimit)
        << replaces;

    // A shifted copy would share a run of three with the first call.
    std::set<std::array<double, 3>> runs;
    for (int64_t i = 0; i + 2 < kDraws; ++i) runs.insert({drawn[i], drawn[i + 1], drawn[i + 2]});
    for (int64_t i = kDraws; i < kCalls * kDraws; i += kDraws / 4)
      EXPECT_FALSE(runs.contains({drawn[i], drawn[i + 1], drawn[i + 2]}));
  }
}

TEST_P(Multinomial, NoMassIsLostInALongRow) {
  for (const int64_t count : {int64_t{1} << 24, int64_t{20'000'000}}) {
    Rig run = rig();
    const Tensor weights = repeated(run, DType::f32, count, {1});
    run.copy(weights.rows(0, count / 2), repeated(run, DType::f32, count / 2, {2}));
    const Tensor output = run.make(DType::i64, {1, 200'000});
    run.plan("multinomial", {weights.reshaped({1, count})}, {output}, kWith).enqueue();
    const auto late = std::ranges::count_if(
        run.read(output), [&](double index) { return 2 * index >= static_cast<double>(count); });
    EXPECT_NEAR(late / 200'000.0, 1.0 / 3, 0.004);
  }
}

TEST_P(Multinomial, TooFewWeightsIsAnErrorThatNamesTheRow) {
  EXPECT_EQ(fault_of([] { draw(rig(), DType::f32, {0, 10, 3, 0}, 1, 4, kWithout); }),
            "multinomial: row 0 has fewer than 4 weights above zero");
  EXPECT_THAT(error_of([] { draw(rig(), DType::f32, {1, 1}, 1, 3, kWithout); }),
              HasSubstr("cannot draw 3 of 2"));
  EXPECT_THAT(error_of([] { draw(rig(), DType::f32, {1, 1}, 1, 1, ""); }),
              HasSubstr("needs 'replacement'"));
}

TEST_P(Multinomial, ABadRowIsNamedAndTheOthersAreRight) {
  for (const Path& path : {Path{7, 3, 2, kWith},
                           {101, 3, 2, kWith},
                           {5003, 3, 2, kWith},
                           {20'011, 3, 6000, kWith},
                           {7, 3, 2, kWithout},
                           {9001, 3, 2, kWithout},
                           {9001, 3, 4200, kWithout}}) {
    const auto drawn_with = [&](std::optional<double> bad, std::string& fault) {
      Values weights(3 * path.categories, 1);
      if (bad) weights[2 * path.categories - 2] = *bad;
      if (bad == 0) std::fill_n(weights.begin() + path.categories, path.categories, -0.0);
      Rig run = rig();
      const Tensor output = run.make(DType::i64, {3, path.per_row});
      run.plan("multinomial", {run.make(DType::f32, {3, path.categories}, weights)}, {output},
               path.options)
          .enqueue();
      fault = fault_of([&] { run.synchronize(); });
      return run.read(output);
    };
    std::string fault;
    Values expected = drawn_with(std::nullopt, fault);
    std::fill_n(expected.begin() + path.per_row, path.per_row, 0);
    for (const double bad : Values{NAN, INFINITY, -1, 0}) {
      EXPECT_TRUE(drawn_with(bad, fault) == expected) << path.categories << " " << bad;
      EXPECT_THAT(fault, AllOf(HasSubstr("multinomial: row 1 has"),
                               HasSubstr(bad == 0 ? "above zero" : "negative, NaN or Inf")));
    }
  }
}

struct Filters {
  double temperature = 1;
  int64_t top_k = 0;
  double top_p = 1, min_p = 0;

  std::string options(const char* replacement) const {
    return sw::concat(replacement, ", logits: true, temperature: ", temperature, ", top_k: ", top_k,
                      ", top_p: ", top_p, ", min_p: ", min_p);
  }

  // By a full sort, in float64.
  Values weights(const Values& logits) const {
    std::vector<size_t> order(logits.size());
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return logits[i]; });
    if (top_k > 0) order.resize(top_k);
    const auto weight = [&](size_t i) {
      return std::exp((logits[i] - logits[order[0]]) / temperature);
    };
    double total = 0;
    for (const size_t i : order) total += weight(i);
    Values kept(logits.size());
    double ahead = 0;
    for (const size_t i : order) {
      if ((top_p == 1 || ahead < top_p * total) && weight(i) >= min_p) kept[i] = weight(i);
      ahead += weight(i);
    }
    return kept;
  }
};

constexpr Filters kFilters[] = {{},           {0.7},           {1, 50},
                                {1, 1},       {1, 0, 0.9},     {2, 0, 0.5},
                                {1, 0, 1e-9}, {1, 0, 1, 0.01}, {1.5, 3001, 0.8, 0.002}};

TEST_P(Multinomial, LogitsKeepExactlyWhatAFullSortWould) {
  constexpr int64_t kCount = 20'011;
  Values spread = normal(kCount, 1, DType::f32, 3);
  for (int64_t i = 0; i < kCount; ++i)
    spread[i] = i % 9 == 0 ? -INFINITY : rounded(spread[i] + 1000, DType::f32);
  for (const Values& logits : {spread, normal(kCount, 2, DType::bf16, 2), Values(kCount, -7)}) {
    for (const Filters& filters : kFilters) {
      SCOPED_TRACE(filters.options(kWith));
      const Values weights = filters.weights(logits);
      EXPECT_LT(misfit(histogram(draw(rig(), DType::f32, logits, 2, 20'000, filters.options(kWith)),
                                 kCount),
                       weights),
                kMisfitLimit);

      // Drawing all that is kept, without replacement, shows the very set; one more is too many.
      const int64_t kept = kCount - std::ranges::count(weights, 0);
      Values present = weights;
      for (double& weight : present) weight = weight > 0 ? 1 : 0;
      EXPECT_TRUE(histogram(draw(rig(), DType::f32, logits, 1, kept, filters.options(kWithout)),
                            kCount) == present);
      if (kept == kCount) continue;
      EXPECT_THAT(fault_of([&] {
                    draw(rig(), DType::f32, logits, 1, kept + 1, filters.options(kWithout));
                  }),
                  HasSubstr("fewer than"));
    }
  }
  const Values hotter = draw(rig(), DType::f32, spread, 2, 20'000, Filters{1.1}.options(kWith));
  EXPECT_GT(misfit(histogram(hotter, kCount), Filters{}.weights(spread)), kMisfitLimit);
}

TEST_P(Multinomial, BadLogitsAreNamed) {
  for (const Values& logits : {Values{1, NAN, 2}, Values{1, INFINITY, 2}, Values(3, -INFINITY)}) {
    for (const Filters& filters : {Filters{}, Filters{1, 2, 0.5}}) {
      EXPECT_THAT(fault_of([&] { draw(rig(), DType::f16, logits, 1, 1, filters.options(kWith)); }),
                  HasSubstr("row 0 has a logit that is NaN"));
    }
  }
  EXPECT_THAT(error_of([] { draw(rig(), DType::f32, {1}, 1, 1, "replacement: true, top_k: 1"); }),
              HasSubstr("need logits: true"));
}

TEST_P(Multinomial, TheCpuOnAnyNumberOfThreadsDrawsTheSameIndices) {
  std::vector<Path> paths = kPaths;
  paths.insert(paths.end(), {{1'100'003, 1, 3, kWith},
                             {512, 9, 200, kWithout},
                             {300'007, 2, 300, kWithout},
                             {3001, 150, 700, kWithout},
                             {20'011, 2, 5000, kWithout}});
  for (const DType dtype : sw::kFloatDTypes) {
    const auto expect_same = [&](const Values& input, const Path& path) {
      const int64_t rows = std::min<int64_t>(path.rows, 200);
      EXPECT_TRUE(draw(rig("seed: 5"), dtype, input, rows, path.per_row, path.options, 2) ==
                  draw(Rig("cpu", "{seed: 5, threads: 3}"), dtype, input, rows, path.per_row,
                       path.options, 2))
          << dtype << " " << path.categories << " / " << path.per_row << " " << path.options;
    };
    for (const Path& path : paths) {
      Values weights = normal(path.categories, 1);
      for (double& weight : weights) weight = std::exp(weight * 2 - 2);
      expect_same(weights, path);
    }
    for (const Filters& filters : kFilters)
      expect_same(normal(20'011, 1, dtype, 3), {20'011, 3, 50, filters.options(kWith)});
    for (const int64_t categories : {101, 256, 3001}) {
      for (const char* replacement : {kWith, kWithout}) {
        expect_same(normal(categories, 1, dtype),
                    {categories, 150, 40, Filters{1, 90, 0.99}.options(replacement)});
      }
    }
  }
}

DEVICE_SUITE(HugeMultinomial, "cuda");

TEST_P(HugeMultinomial, CategoriesPassTwoToThe32) {
  constexpr int64_t kCount = (int64_t{1} << 32) + 100'003;
  const Values live = {5, 0x1p31 - 1, 0x1p31 + 9, 0x1p32 + 1, kCount - 1};
  Rig run = rig();
  const Tensor weights = run.allocate(DType::bf16, {kCount});
  for (size_t i = 0; i < live.size(); ++i)
    run.write(weights.rows(static_cast<int64_t>(live[i]), static_cast<int64_t>(live[i]) + 1),
              {1.0 + i});
  const auto drawn = [&](int64_t count, const char* options) {
    const Tensor output = run.make(DType::i64, {1, count});
    run.plan("multinomial", {weights.reshaped({1, kCount})}, {output}, options).enqueue();
    return run.read(output);
  };
  EXPECT_THAT(drawn(5, kWithout), testing::UnorderedElementsAreArray(live));
  Values places = drawn(10'000, kWith);
  for (double& place : places)
    place = static_cast<double>(std::ranges::find(live, place) - live.begin());
  EXPECT_LT(misfit(histogram(places, 6), {1, 2, 3, 4, 5, 0}), kMisfitLimit);

  // So many are sorted, by keys of more than 64 bits.
  constexpr int64_t kMany = 5000;
  run.write(weights.rows(kCount - kMany, kCount), Values(kMany, 1e15));
  Values sorted = drawn(kMany, kWithout);
  std::ranges::sort(sorted);
  Values last(kMany);
  std::ranges::iota(last, kCount - kMany);
  EXPECT_TRUE(sorted == last);
}

}  // namespace
}  // namespace test
