#include "support/harness.hpp"

namespace test {
namespace {

// Every 16-bit pattern, and the floats on and beside the midpoint above it.
template <class Half>
void check_every_pattern(DType dtype) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const Half half{static_cast<uint16_t>(bits)};
    const Bytes bytes = {static_cast<uint8_t>(bits), static_cast<uint8_t>(bits >> 8)};
    ASSERT_TRUE(are_close({half.value()}, decode(bytes, dtype), 0)) << bits;
    const float next = Half{static_cast<uint16_t>(bits + 1)}.value();
    const float middle = half.value() / 2 + next / 2;
    for (const float value :
         {half.value(), middle, std::nextafter(middle, 0.0F), std::nextafter(middle, next)}) {
      ASSERT_TRUE(are_close({Half::nearest(value).value()}, {rounded(value, dtype)}, 0)) << value;
    }
  }
}

TEST(Scalar, Float16RoundsToNearestEven) {
  check_every_pattern<sw::Float16>(DType::f16);
  EXPECT_EQ(sw::Float16::nearest(65519).value(), 65504);
  EXPECT_EQ(sw::Float16::nearest(65520).value(), INFINITY);
  EXPECT_EQ(sw::Float16::nearest(-1e30F).value(), -INFINITY);
}

TEST(Scalar, BFloat16RoundsToNearestEven) { check_every_pattern<sw::BFloat16>(DType::bf16); }

sw::Statistics merged(const Values& values) {
  sw::Statistics total{};
  for (int64_t i = std::ssize(values) - 1; i >= 0; --i)
    total = total + sw::Statistics::of(values[i], i);
  return total;
}

TEST(StatisticsRecord, CountsAndSkipsWhatIsNotFinite) {
  const sw::Statistics found = merged({1, NAN, 3, -INFINITY, -0.0, NAN});
  EXPECT_THAT(
      (std::vector{found.count, found.nans, found.infs, found.zeros, found.first_nonfinite}),
      testing::ElementsAre(6, 2, 1, 1, 1));
  EXPECT_TRUE(are_close({found.min, found.max, found.mean(), found.norm()},
                        {0, 3, 4.0 / 3, std::sqrt(10)}, 1e-15));
}

TEST(StatisticsRecord, HoldsTheWholeRangeOfDoubles) {
  EXPECT_DOUBLE_EQ(merged({1.5e308, 1.5e308, 1, 1e-300}).mean(), 0.75e308);
  EXPECT_DOUBLE_EQ(merged({3e300, 0, 4e300}).norm(), 5e300);
  EXPECT_DOUBLE_EQ(merged({3e-300, 0, 4e-300}).norm(), 5e-300);
  EXPECT_DOUBLE_EQ(merged({0x1.8p400, 0x1p399}).norm(), std::sqrt(10.0) * 0x1p399);
}

TEST(TensorView, KnowsItsLayout) {
  const auto view = [](const Shape& strides) {
    return Tensor(nullptr, DType::f32, {2, 1, 3}, sw::Memory::host, strides);
  };
  EXPECT_TRUE(view({3, 99, 1}).is_contiguous());
  EXPECT_FALSE(view({1, 1, 2}).is_contiguous());
  EXPECT_TRUE(view({1, 1, 2}).is_dense());
  EXPECT_FALSE(view({4, 1, 1}).is_dense());
  EXPECT_FALSE(view({0, 1, 1}).is_dense());
  EXPECT_THAT(
      error_of([] { Tensor(nullptr, DType::f32, {1LL << 40, 1LL << 40}, sw::Memory::host); }),
      HasSubstr("2^63"));
}

}  // namespace
}  // namespace test
