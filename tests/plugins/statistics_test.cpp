#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(StatisticsOp);

// The op's two outputs for one input, in float64. `parts` is 2 for complex values.
std::vector<Operand> expected_of(const Values& stored, int parts = 1) {
  Values counts = {0, 0, 0, -1};
  Values finite;
  for (size_t i = 0; i < stored.size() / parts; ++i) {
    const double real = stored[i * parts];
    const double imaginary = parts == 2 ? stored[2 * i + 1] : 0;
    if (std::isfinite(real) && std::isfinite(imaginary)) {
      finite.push_back(parts == 2 ? std::hypot(real, imaginary) : real);
      counts[2] += finite.back() == 0 ? 1 : 0;
    } else {
      ++counts[std::isnan(real) || std::isnan(imaginary) ? 0 : 1];
      if (counts[3] < 0) counts[3] = static_cast<double>(i);
    }
  }
  Values values(4, NAN);
  if (!finite.empty()) {
    values = {std::ranges::max(finite), std::ranges::min(finite), 0, 0};
    for (const double value : finite) {
      values[2] += value / static_cast<double>(finite.size());
      values[3] = std::hypot(values[3], value);
    }
  }
  return {{DType::i64, {4}, counts}, {DType::f64, {4}, values, 1e-6}};
}

// For inputs that the harness cannot encode itself.
void expect_statistics(Rig& run, const Tensor& input, const std::vector<Operand>& expected) {
  const Tensor counts = run.make(DType::i64, {4});
  const Tensor values = run.make(DType::f64, {4});
  run.plan("statistics", {input}, {counts, values}).enqueue();
  EXPECT_EQ(run.read(counts), expected[0].values);
  EXPECT_TRUE(are_close(run.read(values), expected[1].values, 1e-6, 1e-9));
}

TEST_P(StatisticsOp, AgreesWithFloat64) {
  for (const DType dtype : sw::kFloatDTypes) {
    for (const int64_t count : {1, 255, 70'003}) {
      Values values = normal(count, 1, dtype);
      check({"statistics", {{dtype, {count}, values}}, expected_of(values)});
      values[count / 3] = -0.0;
      values[count - 1] = NAN;
      values[count / 2] = -INFINITY;
      check({"statistics", {{dtype, {count}, values}}, expected_of(values)});
    }
  }
}

TEST_P(StatisticsOp, ANanIsLeftOutWhereverItSits) {
  for (const Values& values : {Values{1, NAN, 3}, Values{NAN, 1, 3}, Values{3, 1, NAN}}) {
    check({"statistics",
           {{DType::f32, {3}, values}},
           {{DType::i64, {3}, {1, 0, 0}}, {DType::f32, {3}, {3, 1, 2}}}});
  }
}

TEST_P(StatisticsOp, WithNoFiniteValueTheRestIsAbsent) {
  check({"statistics", {{DType::f32, {0}}}, expected_of({})});
  check({"statistics", {{DType::bf16, {5000}, Values(5000, NAN)}}, expected_of(Values(5000, NAN))});
}

TEST_P(StatisticsOp, NothingOverflowsOrUnderflows) {
  for (const auto& [dtype, size] : {std::pair(DType::f64, 1e300),
                                    {DType::f64, 1e-300},
                                    {DType::f32, 3e37},
                                    {DType::f32, 1e-42}}) {
    Values values = normal(40'000, 1, DType::f64, size / 10);
    for (double& value : values) value = rounded(value + size, dtype);
    check({"statistics", {{dtype, {40'000}, values}}, expected_of(values)});
  }
}

TEST_P(StatisticsOp, EightBitFloatsFollowTheirOwnRules) {
  Rig run = rig();
  for (const auto& [dtype, mantissa, bias] :
       {std::tuple(DType::f8e4m3, 3, 7), {DType::f8e5m2, 2, 15}}) {
    for (const int patterns : {0x7c, 0x100}) {  // The first are all finite.
      const Values bytes = integers(50'001, patterns, 1);
      Values values;
      for (const double byte : bytes) {
        const int bits = static_cast<int>(byte) & 0x7f;
        const int field = bits >> mantissa;
        const int fraction = bits & ((1 << mantissa) - 1);
        double size = std::ldexp(fraction + (field > 0 ? 1 << mantissa : 0),
                                 std::max(field, 1) - bias - mantissa);
        if (dtype == DType::f8e4m3 ? bits == 0x7f : field == 31)
          size = dtype == DType::f8e5m2 && fraction == 0 ? INFINITY : NAN;
        values.push_back(byte >= 0x80 ? -size : size);
      }
      expect_statistics(
          run, Tensor(run.make(DType::u8, {50'001}, bytes).data(), dtype, {50'001}, run.device()),
          expected_of(values));
    }
  }
}

TEST_P(StatisticsOp, ComplexValuesCountByMagnitude) {
  Rig run = rig();
  for (const auto& [dtype, part] : {std::pair(DType::c64, DType::f32), {DType::c128, DType::f64}}) {
    Values parts = normal(20'002, 1, part);
    for (const Values& start :
         {Values{0, -0.0}, Values{3e38, 3e38, 1, NAN, INFINITY, 0, INFINITY, NAN}}) {
      std::ranges::copy(rounded(start, part), parts.begin());
      expect_statistics(
          run, Tensor(run.make(part, {20'002}, parts, 2).data(), dtype, {10'001}, run.device()),
          expected_of(parts, 2));
    }
  }
}

TEST_P(StatisticsOp, IndicesAreRowMajorWhateverTheStrides) {
  Rig run = rig();
  void* data = run.make(DType::f32, {12}, {0, 1, 2, 3, NAN, 5, 6, 7, 8, 9, 10, 11}).data();
  expect_statistics(run, Tensor(data, DType::f32, {2, 3}, run.device(), {1, 2}),
                    expected_of({0, 2, NAN, 1, 3, 5}));
  expect_statistics(run, Tensor(data, DType::f32, {2, 3}, run.device(), {6, 2}),
                    expected_of({0, 2, NAN, 6, 8, 10}));
}

TEST_P(StatisticsOp, TakesAThousandTensorsAtOnce) {
  OpCase many{"statistics", {}, {{DType::i64, {1000, 4}}, {DType::f64, {1000, 4}, {}, 1e-6}}};
  for (int64_t i = 0; i < 1000; ++i) {
    const DType dtype = sw::kFloatDTypes[i % 4];
    const int64_t count = i == 500 ? 50'000 : i % 50;
    Values values = normal(count, i, dtype);
    if (i % 7 == 3 && count > 0) values[count / 2] = INFINITY;
    many.inputs.push_back({dtype, {count}, values});
    const auto expected = expected_of(values);
    for (const int k : {0, 1})
      std::ranges::copy(expected[k].values, std::back_inserter(many.outputs[k].values));
  }
  check(many);
}

TEST_P(StatisticsOp, SaysWhatWouldOverflowOrFlushInANarrowerFormat) {
  const auto shares = [](const std::string& format, const Values& pattern, const Values& expected) {
    Values values;
    for (int i = 0; i < 5000; ++i) values.append_range(pattern);
    auto outputs = expected_of(values);
    outputs.push_back({DType::f32, {2}, expected});
    check(
        {"statistics", {{DType::f32, {std::ssize(values)}, values}}, outputs, "range: " + format});
  };
  shares("f16", {65519, -65520, 0x1p-25, 0x1.1p-25, 0, INFINITY, -0x1p-30, 1}, {0.125, 0.25});
  shares("f8e4m3", {464, 465, 0x1p-10, 0x1p-9}, {0.25, 0.25});
  shares("f8e5m2", {61439, 61440, 1e9, 0x1p-17}, {0.5, 0.25});
}

}  // namespace
}  // namespace test
