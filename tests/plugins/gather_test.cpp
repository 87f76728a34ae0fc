#include "support/huge.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(GatherRows);

constexpr int64_t kRows = 37;
constexpr int64_t kWanted = 301;

Values rows_of(const Values& table, const Values& indices, int64_t width, double scale = 1) {
  Values rows;
  for (const double index : indices) {
    for (int64_t i = 0; i < width; ++i)
      rows.push_back(table[static_cast<int64_t>(index) * width + i] * scale);
  }
  return rows;
}

TEST_P(GatherRows, CopiesRowsOfAnyWidth) {
  const Values indices = integers(kWanted, kRows, 1);
  for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::i64}) {
    for (const int64_t width : {1, 6, 16, 131}) {
      const Values table = integers(kRows * width, 200, 2);
      check({"gather_rows",
             {{dtype, {kRows, width}, table},
              {width % 2 == 0 ? DType::i64 : DType::i32, {kWanted}, indices}},
             {{dtype, {kWanted, width}, rows_of(table, indices, width)}}});
    }
  }
}

TEST_P(GatherRows, CopiesAndConvertsAFewLongRows) {
  for (const int64_t width : {5771, 70'000}) {
    const Values table = integers(3 * width, 200, 2);
    for (const Values& indices : {Values{1}, Values{2, 0, 2, 1, 1}}) {
      for (const DType to : {DType::bf16, DType::f32}) {
        check({"gather_rows",
               {{DType::bf16, {3, width}, table}, {DType::i64, {std::ssize(indices)}, indices}},
               {{to, {std::ssize(indices), width}, rows_of(table, indices, width)}}});
      }
    }
  }
}

TEST_P(GatherRows, ServesEveryDType) {
  Rig run = rig();
  const Tensor indices = run.make(DType::i32, {2}, {2, 0});
  for (int32_t code = 0; code < SW_DTYPE_COUNT; ++code) {
    const int64_t row = int64_t{3} * sw::width_of(DType{code});
    const Values bytes = integers(3 * row, 256, code);
    const Tensor table(run.make(DType::u8, {3 * row}, bytes).data(), DType{code}, {3, 3},
                       run.device());
    const Tensor output = run.make(DType{code}, {2, 3});
    run.plan("gather_rows", {table, indices}, {output}).enqueue();
    EXPECT_EQ(decode(run.bytes(output), DType::u8), rows_of(bytes, {2, 0}, row)) << DType{code};
  }
}

TEST_P(GatherRows, ConvertsAndScalesAsItCopies) {
  const Values indices = integers(kWanted, kRows, 1);
  for (const DType from : {DType::u8, DType::f32, DType::bf16}) {
    for (const DType to : {DType::f32, DType::f16, DType::bf16}) {
      const Values table = integers(kRows * 12, 256, 2);
      check({"gather_rows",
             {{from, {kRows, 3, 4}, table}, {DType::i64, {kWanted}, indices}},
             {{to, {kWanted, 3, 4}, rows_of(table, indices, 12, 0.003), 2e-7}},
             "scale: 0.003"});
    }
  }
}

TEST_P(GatherRows, AnIndexOutOfRangeIsAFaultThatGivesItsPosition) {
  for (const double bad : {5, -1}) {
    Rig run = rig();
    const Tensor output = run.make(DType::f32, {3});
    run.plan("gather_rows",
             {run.make(DType::f32, {5}, {1, 2, 3, 4, 5}), run.make(DType::i64, {3}, {4, bad, 0})},
             {output})
        .enqueue();
    EXPECT_EQ(
        fault_of([&] { run.synchronize(); }),
        sw::concat("gather_rows: index ", bad, " at position 1 is outside the table's 5 rows"));
    EXPECT_EQ(run.read(output), (Values{5, 0, 1}));
  }
}

TEST_P(GatherRows, TheHookFillsABatchForEachTable) {
  Rig run = rig("hooks: [sampler, {type: gather, scale: 0.5}]");
  const Values pixels = integers(kRows * 5, 256, 1);
  const Values labels = integers(kRows, 10, 2);
  run.add_table("data.x", run.make(DType::u8, {kRows, 5}, pixels));
  run.add_table("data.y", run.make(DType::i32, {kRows}, labels));
  run.add_tensor("batch.x", run.make(DType::f32, {9, 5}));
  run.prepare();
  run.step();
  EXPECT_EQ(run.read("batch.x"), rows_of(pixels, run.read("batch.indices"), 5, 0.5));
  EXPECT_EQ(run.read("batch.y"), rows_of(labels, run.read("batch.indices"), 1));
}

DEVICE_SUITE(HugeGather, "cuda");

TEST_P(HugeGather, OffsetsPassTwoToThe32) {
  constexpr int64_t kTableRows = 262'144;
  constexpr int64_t kWidth = 8960;
  constexpr int64_t kRequests = 480'000;
  constexpr int64_t kPeriod = 251;
  Rig run = rig();
  const Values pattern = integers(kPeriod, 256, 1);
  const Tensor table =
      repeated(run, DType::u8, kTableRows * kWidth, pattern).reshaped({kTableRows, kWidth});
  Values indices = integers(kRequests, kTableRows, 2);
  indices.back() = 239'674;
  const Tensor output = run.allocate(DType::u8, {kRequests, kWidth});
  run.plan("gather_rows", {table, run.make(DType::i32, {kRequests}, indices)}, {output}).enqueue();
  for (const int64_t at : {0L, (1L << 32) / kWidth, kRequests - 1}) {
    Values expected;
    for (int64_t i = 0; i < kWidth; ++i)
      expected.push_back(pattern[(static_cast<int64_t>(indices[at]) * kWidth + i) % kPeriod]);
    EXPECT_EQ(run.read(output.rows(at, at + 1)), expected) << at;
  }
}

}  // namespace
}  // namespace test
