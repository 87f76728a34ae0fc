#pragma once

#include <stepwell/abi.h>

#include <array>
#include <ostream>
#include <stepwell/attributes.hpp>
#include <string_view>

namespace stepwell {

// clang-format off
enum class DType : int32_t {
  f64 = SW_F64, f32, f16, bf16, f8e4m3, f8e5m2, c32, c64, c128, i64, i32, i16, i8, u8, boolean,
  qint8, quint8, qint32, quint4x2, quint2x4
};

inline constexpr std::array<std::string_view, SW_DTYPE_COUNT> kDTypeNames = {
  "f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "c32", "c64", "c128", "i64", "i32", "i16", "i8",
  "u8", "boolean", "qint8", "quint8", "qint32", "quint4x2", "quint2x4"
};

// The bytes in an element. An element of a packed dtype is one byte that holds several values.
SW_INLINE constexpr int width_of(DType dtype) {
  switch (dtype) {
    case DType::c128: return 16;
    case DType::f64: case DType::c64: case DType::i64: return 8;
    case DType::f32: case DType::c32: case DType::i32: case DType::qint32: return 4;
    case DType::f16: case DType::bf16: case DType::i16: return 2;
    default: return 1;
  }
}
// clang-format on

// The dtypes that weights, gradients and activations come in.
inline constexpr std::array kFloatDTypes = {DType::f64, DType::f32, DType::f16, DType::bf16};
constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }

constexpr std::string_view name_of(DType dtype) {
  return kDTypeNames.at(static_cast<size_t>(dtype));
}

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace stepwell
