// The dtypes that have statistics, each read as one real number.
#pragma once

#include <algorithm>
#include <cfloat>
#include <stepwell/scalar.hpp>

#ifdef __CUDACC__
#include <cuda_fp8.h>
#endif

namespace stepwell::numerics {

inline constexpr std::array kStatisticsDTypes = {DType::f64,  DType::f32,    DType::f16,
                                                 DType::bf16, DType::f8e4m3, DType::f8e5m2,
                                                 DType::c64,  DType::c128};

inline bool has_statistics(DType dtype) {
  return std::count(kStatisticsDTypes.begin(), kStatisticsDTypes.end(), dtype) > 0;
}

// The top byte of an f16.
struct Float8E5M2 {
  uint8_t bits;
  SW_INLINE explicit operator float() const {
    return Float16{static_cast<uint16_t>(bits << 8)}.value();
  }
};

// It has no Inf, and one NaN of each sign.
struct Float8E4M3 {
  uint8_t bits;
  SW_INLINE explicit operator float() const {
#if __CUDA_ARCH__ >= 890
    return __half2float(__half(__nv_cvt_fp8_to_halfraw(bits, __NV_E4M3)));
#else
    const Float16 shifted{static_cast<uint16_t>((bits & 0x80) << 8 | (bits & 0x7f) << 7)};
    return (bits & 0x7f) == 0x7f ? NAN : shifted.value() * 0x1p8F;
#endif
  }
};

// Reads as its magnitude; as NaN if either part is, else as Inf only if either part is.
template <class Part>
struct Complex {
  Part real, imaginary;

  SW_INLINE explicit operator double() const {
    const double a = std::fabs(real), b = std::fabs(imaginary);
    if constexpr (sizeof(Part) == 4) return std::sqrt(a * a + b * b);
    return a <= DBL_MAX && b <= DBL_MAX ? lesser(std::hypot(a, b), DBL_MAX) : a + b;
  }
};

template <class Stored>
inline constexpr bool kIsComplex = requires { &Stored::imaginary; };

template <class Stored>
using TalliedAs = std::conditional_t<sizeof(Stored) >= 8, double, float>;

SW_ANY_CALLER
template <class Body>
SW_INLINE decltype(auto) visit_numeric(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f8e4m3: return body(Float8E4M3{});
    case DType::f8e5m2: return body(Float8E5M2{});
    case DType::c64: return body(Complex<float>{});
    case DType::c128: return body(Complex<double>{});
    default: return visit_float(dtype, body);
  }
}

// The magnitudes that a narrower format would round to Inf (or, without one, past its largest
// value) or to zero.
struct NarrowRange {
  double overflows_from, flushes_up_to;

  SW_INLINE bool is_set() const { return overflows_from > 0; }
  template <class Real>
  SW_INLINE bool overflows(Real value) const {
    return std::fabs(value) >= overflows_from && std::fabs(value) < INFINITY;
  }
  template <class Real>
  SW_INLINE bool underflows(Real value) const {
    return value != 0 && std::fabs(value) <= flushes_up_to;
  }
};

inline constexpr const char* kNarrowFormats = "none|f16|f8e4m3|f8e5m2";
// A tie goes to the even neighbour: up from 65504 and 57344, but down to 448.
inline constexpr NarrowRange kNarrowRanges[] = {
    {0, 0}, {65520, 0x1p-25}, {464 * (1 + DBL_EPSILON), 0x1p-10}, {61440, 0x1p-17}};

}  // namespace stepwell::numerics
