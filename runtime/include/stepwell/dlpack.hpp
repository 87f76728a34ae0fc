// Views between DLPack's tensors and Stepwell's. Neither side takes ownership.
//
// It uses the DLPack header that is already included, as frameworks ship their own copies.
#pragma once

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <stepwell/tensor.hpp>

namespace stepwell {

namespace detail {

// The last three codes are numbers here because older headers do not name them.
inline constexpr std::pair<DType, uint8_t> kDLPackCodes[] = {
    {DType::f64, kDLFloat},    {DType::f32, kDLFloat},   {DType::f16, kDLFloat},
    {DType::bf16, kDLBfloat},  {DType::c32, kDLComplex}, {DType::c64, kDLComplex},
    {DType::c128, kDLComplex}, {DType::i64, kDLInt},     {DType::i32, kDLInt},
    {DType::i16, kDLInt},      {DType::i8, kDLInt},      {DType::u8, kDLUInt},
    {DType::boolean, 6},       {DType::f8e4m3, 10},      {DType::f8e5m2, 12}};

}  // namespace detail

inline Tensor from_dlpack(const DLTensor& tensor) {
  const auto* found = std::ranges::find_if(detail::kDLPackCodes, [&](const auto& entry) {
    return entry.second == tensor.dtype.code && 8 * width_of(entry.first) == tensor.dtype.bits;
  });
  require(found != std::end(detail::kDLPackCodes) && tensor.dtype.lanes == 1,
          "Stepwell has no dtype for DLPack's code ", int{tensor.dtype.code}, " with ",
          int{tensor.dtype.bits}, " bits and ", tensor.dtype.lanes, " lanes");
  const DLDeviceType device = tensor.device.device_type;
  require(
      device == kDLCPU || device == kDLCUDA || device == kDLCUDAHost || device == kDLCUDAManaged,
      "Stepwell cannot use memory on DLPack's device type ", static_cast<int>(device));
  return {
      static_cast<char*>(tensor.data) + tensor.byte_offset, found->first,
      Shape(tensor.shape, tensor.shape + tensor.ndim),
      device == kDLCPU        ? Memory::host
      : device == kDLCUDAHost ? Memory::pinned
                              : Memory::device,
      tensor.strides != nullptr ? Shape(tensor.strides, tensor.strides + tensor.ndim) : Shape()};
}

// The result points into `tensor` for its shape and strides. `device` is its runtime's.
inline DLTensor to_dlpack(const Tensor& tensor, Device device) {
  const auto* found =
      std::ranges::find(detail::kDLPackCodes, tensor.dtype(), &std::pair<DType, uint8_t>::first);
  require(found != std::end(detail::kDLPackCodes) && tensor.memory() != Memory::spread &&
              tensor.memory() != Memory::peer,
          "DLPack cannot describe ", tensor);
  auto& view = const_cast<sw_tensor&>(tensor.abi());
  const DLDevice place = tensor.memory() == Memory::device   ? DLDevice{kDLCUDA, device.ordinal}
                         : tensor.memory() == Memory::pinned ? DLDevice{kDLCUDAHost, 0}
                                                             : DLDevice{kDLCPU, 0};
  const DLDataType dtype{found->second, static_cast<uint8_t>(8 * width_of(tensor.dtype())), 1};
  return {view.data, place, view.rank, dtype, view.shape, view.strides, 0};
}
DLTensor to_dlpack(const Tensor&& tensor, Device device) = delete;

}  // namespace stepwell
