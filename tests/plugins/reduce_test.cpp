#include <numeric>
#include <random>
#include <utility>

#include "support/huge.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Reduce);

constexpr std::array kKinds = {"sum", "mean", "min", "max", "l2"};

// A view into `memory`, and its reduction in float64.
struct Problem {
  Shape shape, strides;
  int64_t start;
  std::vector<bool> reduced;

  Shape output_shape() const {
    Shape kept;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!reduced[axis]) kept.push_back(shape[axis]);
    }
    return kept;
  }

  std::string options(const std::string& kind) const {
    std::string axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (reduced[axis]) axes += sw::concat(axis % 2 == 0 ? axis : axis - std::ssize(shape), ",");
    }
    return "{kind: " + kind + ", axes: [" + axes + "]}";
  }

  Values reference(const Values& memory, const std::string& kind) const {
    const int64_t count = Tensor(nullptr, DType::u8, shape, sw::Memory::host).count();
    const int64_t outputs = Tensor(nullptr, DType::u8, output_shape(), sw::Memory::host).count();
    const bool is_min = kind == "min", is_max = kind == "max", is_norm = kind == "l2";
    Values totals(outputs, is_min ? INFINITY : is_max ? -INFINITY : 0);
    for (int64_t element = 0; element < count; ++element) {
      int64_t from = start, to = 0, to_stride = 1, rest = element;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        from += rest % shape[axis] * strides[axis];
        if (!reduced[axis])
          to += rest % shape[axis] * std::exchange(to_stride, to_stride * shape[axis]);
      }
      const double value = memory[from];
      totals[to] = is_min   ? std::min(totals[to], value)
                   : is_max ? std::max(totals[to], value)
                            : totals[to] + value * (is_norm ? value : 1);
    }
    for (double& total : totals) {
      if (is_norm) total = std::sqrt(total);
      if (kind == "mean") total *= static_cast<double>(outputs) / static_cast<double>(count);
    }
    return totals;
  }
};

// Dimensions lie in memory in a random order; some have gaps, run backwards or are broadcast.
std::pair<Problem, int64_t> random_problem(std::mt19937_64& random) {
  constexpr std::array kSizes = {1, 2, 3, 7, 8, 16, 33, 64, 100, 257, 1024, 5003, 70'001};
  const size_t rank = 1 + random() % 4;
  Problem problem{Shape(rank), Shape(rank),
                  static_cast<int64_t>(random() % 3 == 0 ? random() % 8 : 0),
                  std::vector<bool>(rank)};
  std::vector<size_t> order(rank);
  std::ranges::iota(order, 0);
  std::ranges::shuffle(order, random);
  int64_t extent = 1;
  for (const size_t axis : order) {
    do {
      problem.shape[axis] = kSizes[random() % kSizes.size()];
    } while (problem.shape[axis] > 1 && extent * problem.shape[axis] > 150'000);
    const uint64_t quirk = random() % 16;
    if (quirk == 0) extent = 2 * extent + 1;
    problem.strides[axis] = quirk == 1 ? 0 : quirk == 2 ? -extent : extent;
    if (quirk == 2) problem.start += extent * (problem.shape[axis] - 1);
    extent *= problem.shape[axis];
    problem.reduced[axis] = random() % 2 == 0;
  }
  problem.reduced[random() % rank] = true;
  return {problem, extent + 8};
}

TEST_P(Reduce, AgreesWithFloat64OverShapesStridesAndAxes) {
  std::mt19937_64 random(1);
  const Values pool = normal(400'000, 1, DType::bf16);
  for (int trial = 0; trial < 300; ++trial) {
    const auto [problem, extent] = random_problem(random);
    const DType dtype = sw::kFloatDTypes[random() % 4];
    const std::string kind = kKinds[random() % kKinds.size()];
    Values memory(extent);
    for (int64_t i = 0; i < extent; ++i)
      memory[i] = dtype == DType::f16 ? rounded(pool[i % 400'000], dtype) : pool[i % 400'000];
    Rig run = rig("ring_records: 16");
    const Tensor input(run.make(dtype, {extent}, memory).rows(problem.start, extent).data(), dtype,
                       problem.shape, run.device(), problem.strides);
    const Tensor output = run.make(DType::f64, problem.output_shape());
    run.plan("reduce", {input}, {output}, problem.options(kind)).enqueue();
    ASSERT_TRUE(are_close(run.read(output), problem.reference(memory, kind), 1e-11, 1e-11))
        << "trial " << trial << ": " << input << " with strides "
        << testing::PrintToString(problem.strides) << problem.options(kind);
  }
}

TEST_P(Reduce, ShortRowsAndNarrowColumnsAreRightAndRepeat) {
  for (const Shape& shape :
       {Shape{40'003, 7}, Shape{9001, 16}, Shape{1003, 100}, Shape{601, 1001}, Shape{3, 20'011, 3},
        Shape{3, 40'003}, Shape{13, 6007}, Shape{1, 70'001}}) {
    const Tensor layout(nullptr, DType::f16, shape, sw::Memory::host);
    const Values values = normal(layout.count(), 1, DType::f16);
    for (const size_t axis : {0, 1}) {
      Problem problem{shape, layout.strides(), 0, std::vector<bool>(shape.size())};
      problem.reduced[axis] = true;
      for (const std::string kind : {"sum", "min"}) {
        check({"reduce",
               {{DType::f16, shape, values}},
               {{DType::f32, problem.output_shape(), problem.reference(values, kind), 1e-12}},
               problem.options(kind)});
      }
    }
  }
}

TEST_P(Reduce, ANanIsTheMinimumAndTheMaximum) {
  for (const std::string kind : {"min", "max"}) {
    for (const Values& values : {Values{1, NAN, 3}, Values{NAN, 1, 3}, Values{3, 1, NAN}}) {
      check({"reduce", {{DType::f32, {3}, values}}, {{DType::f32, {}, {NAN}}}, "kind: " + kind});
    }
    Values many(100'000, 1);
    many[54'321] = NAN;
    check({"reduce",
           {{DType::bf16, {50'000, 2}, many}},
           {{DType::bf16, {2}, {1, NAN}}},
           "{axes: 0, kind: " + kind + "}"});
  }
}

TEST_P(Reduce, AccumulatesWide) {
  check({"reduce",
         {{DType::f32, {100}, Values(100, 0x1p100)}},
         {{DType::f32, {}, {10 * 0x1p100}}},
         "kind: l2"});
  Rig run = rig();
  const Tensor sum = run.make(DType::f32, {});
  run.plan("reduce", {repeated(run, DType::f16, 1 << 28, {1})}, {sum}, "kind: sum").enqueue();
  EXPECT_EQ(run.read(sum)[0], 1 << 28);
}

TEST_P(Reduce, EmptyInputsAndBadAxesAreHandled) {
  check({"reduce", {{DType::f32, {0, 2}}}, {{DType::f32, {2}, {0, 0}}}, "{kind: sum, axes: 0}"});
  check({"reduce", {{DType::f32, {0, 2}}}, {{DType::f32, {}, {NAN}}}, "kind: mean"});
  Rig run = rig();
  const auto refusal = [&](const Shape& shape, const std::string& options) {
    return error_of([&] {
      run.plan("reduce", {run.allocate(DType::f32, shape)}, {run.allocate(DType::f32, {})},
               options);
    });
  };
  EXPECT_THAT(refusal({0}, "kind: max"), HasSubstr("no max of no values"));
  EXPECT_THAT(refusal({2}, "{kind: sum, axes: 1}"), HasSubstr("no axis 1"));
  EXPECT_THAT(refusal({2}, "{kind: sum, axes: [0, -1]}"), HasSubstr("given twice"));
  EXPECT_THAT(refusal({2, 3}, "{kind: sum, axes: 0}"), HasSubstr("the shape of f32 [3]"));
}

DEVICE_SUITE(HugeReduce, "cuda");

TEST_P(HugeReduce, SizesPassTwoToThe32) {
  constexpr int64_t kRows = 1'431'655'771;
  Rig run = rig();
  const Tensor input = repeated(run, DType::f16, 3 * kRows, {1, 2, 4}).reshaped({kRows, 3});
  const auto reduced = [&](const Shape& shape, DType dtype, const std::string& axes) {
    const Tensor output = run.allocate(dtype, shape);
    run.plan("reduce", {input}, {output}, "{kind: sum, axes: " + axes + "}").enqueue();
    return output;
  };
  EXPECT_EQ(run.read(reduced({}, DType::f64, "[]"))[0], 7.0 * kRows);
  EXPECT_EQ(run.read(reduced({3}, DType::f64, "0")), (Values{kRows, 2.0 * kRows, 4.0 * kRows}));
  EXPECT_EQ(element(run, reduced({kRows}, DType::f16, "1"), kRows - 1), 7);
}

}  // namespace
}  // namespace test
