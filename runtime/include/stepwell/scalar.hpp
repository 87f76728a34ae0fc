// The C++ type of each real dtype, and conversions that give the same bits on both devices.
#pragma once

#include <cmath>
#include <cstring>
#include <stepwell/dtype.hpp>
#include <stepwell/error.hpp>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace stepwell {

template <class To, class From>
SW_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

// Unlike std::min and std::max these take values, so loops over them vectorise.
template <class T>
SW_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
SW_INLINE constexpr T greater(T a, T b) {
  return b > a ? b : a;
}
#if __CUDA_ARCH__ >= 800
// One instruction instead of two. As above, a NaN in `a` comes through.
SW_INLINE float lesser(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
SW_INLINE float greater(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// a * b + c. Plugins are compiled to fuse nothing unasked; this asks, where it is sure to be quick.
template <class T>
SW_INLINE T multiply_add(T a, T b, T c) {
#ifdef __CUDA_ARCH__
  return fma(a, b, c);
#else
  return a * b + c;
#endif
}

template <class T>
SW_INLINE constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}

// A rank's rows of a batch. The first ranks take what does not divide evenly.
constexpr int64_t share_of(int64_t rows, int rank, int ranks) {
  return rows / ranks + (rank < rows % ranks ? 1 : 0);
}

// The host halves of these conversions are branch-free, so that loops over them vectorise.
struct BFloat16 {
  uint16_t bits;

  SW_INLINE static BFloat16 nearest(float value) {
#ifdef __CUDA_ARCH__
    return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
#else
    const auto all = bit_cast<uint32_t>(value);
    const uint32_t rounded = (all + 0x7fff + ((all >> 16) & 1)) >> 16;
    return {static_cast<uint16_t>(value != value ? 0x7fff : rounded)};
#endif
  }
  SW_INLINE float value() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  uint16_t bits;

  SW_INLINE static Float16 nearest(float value) {
#ifdef __CUDA_ARCH__
    return {__half_as_ushort(__float2half_rn(value))};
#else
    const float size = std::fabs(value);
    const auto all = bit_cast<uint32_t>(size);
    const uint32_t normal = (all - kRebias + 0xfff + ((all >> 13) & 1)) >> 13;
    // Floats from 0.5 to 1 are as far apart as subnormal halves, so the addition rounds for us.
    const uint32_t subnormal = bit_cast<uint32_t>(size + 0.5F) - bit_cast<uint32_t>(0.5F);
    const uint32_t rounded = size < 0x1p-14F ? subnormal : lesser<uint32_t>(normal, 0x7c00);
    const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000;
    return {static_cast<uint16_t>(value != value ? 0x7fff : sign | rounded)};
#endif
  }
  SW_INLINE float value() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t size = bits & 0x7fffU;
    const uint32_t normal = (size << 13) + (size >= 0x7c00 ? 2 * kRebias : kRebias);
    const auto subnormal =
        bit_cast<uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    return bit_cast<float>((size < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
#endif
  }

  static constexpr uint32_t kRebias = (127 - 15) << 23;
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The type that arithmetic on a stored T is done in.
template <class T>
using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class To, class From>
SW_INLINE To convert(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(from.value());
  } else if constexpr (kIsHalf<To>) {
    return To::nearest(static_cast<float>(from));
  } else {
    return static_cast<To>(from);
  }
}

// Calls `body` with a value of the dtype's C++ type. The dtype is one of kFloatDTypes.
SW_ANY_CALLER
template <class Body>
SW_INLINE decltype(auto) visit_float(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f64: return body(double{});
    case DType::f16: return body(Float16{});
    case DType::bf16: return body(BFloat16{});
    default: return body(float{});
  }
}

// The same for floats and plain integers.
template <class Body>
decltype(auto) visit_real(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::i64: return body(int64_t{});
    case DType::i32: return body(int32_t{});
    case DType::i16: return body(int16_t{});
    case DType::i8: return body(int8_t{});
    case DType::u8:
    case DType::boolean: return body(uint8_t{});
    default:
      require(is_float(dtype), "cannot convert to or from ", dtype);
      return visit_float(dtype, body);
  }
}

SW_INLINE double read_float(const void* data, DType dtype, int64_t index) {
  return visit_float(
      dtype, [&]<class T>(T) { return convert<double>(static_cast<const T*>(data)[index]); });
}

SW_INLINE void write_float(void* data, DType dtype, int64_t index, double value) {
  visit_float(dtype, [&]<class T>(T) { static_cast<T*>(data)[index] = convert<T>(value); });
}

// Converts `count` elements in host memory.
inline void convert_array(const void* from, DType from_dtype, void* to, DType to_dtype,
                          int64_t count) {
  visit_real(from_dtype, [&]<class From>(From) {
    visit_real(to_dtype, [&]<class To>(To) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<To*>(to)[i] = convert<To>(static_cast<const From*>(from)[i]);
      }
    });
  });
}

}  // namespace stepwell
