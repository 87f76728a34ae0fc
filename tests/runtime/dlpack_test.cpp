#include <stepwell/dlpack.hpp>

#include "support/harness.hpp"

namespace test {
namespace {

TEST(DLPack, KeepsTheOffsetStridesAndDTypeBothWays) {
  uint16_t memory[8] = {};
  int64_t shape[] = {2, 3};
  int64_t strides[] = {1, 2};
  DLTensor theirs{memory, {kDLCPU, 0}, 2, {kDLBfloat, 16, 1}, shape, strides, 4};
  const Tensor ours = sw::from_dlpack(theirs);
  EXPECT_EQ(ours.data(), memory + 2);
  EXPECT_EQ(ours.dtype(), DType::bf16);
  EXPECT_EQ(ours.strides(), (Shape{1, 2}));

  const DLTensor back = sw::to_dlpack(ours, {});
  EXPECT_EQ(back.data, memory + 2);
  EXPECT_EQ(back.dtype.code, kDLBfloat);
  EXPECT_EQ(back.dtype.bits, 16);
  EXPECT_EQ(back.device.device_type, kDLCPU);
  EXPECT_EQ(Shape(back.shape, back.shape + back.ndim), (Shape{2, 3}));

  theirs.strides = nullptr;
  EXPECT_EQ(sw::from_dlpack(theirs).strides(), (Shape{3, 1}));
  theirs.dtype = {kDLUInt, 16, 1};
  EXPECT_THAT(error_of([&] { sw::from_dlpack(theirs); }), HasSubstr("code 1 with 16 bits"));
}

}  // namespace
}  // namespace test
