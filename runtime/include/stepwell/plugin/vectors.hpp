// The CPU's vector instructions, chosen at run time.
#pragma once

#include <stepwell/scalar.hpp>

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
#include <immintrin.h>
#define SW_X86_VECTORS
#endif

namespace stepwell::kit {

#ifdef SW_X86_VECTORS
#define SW_AVX2 "avx2,bmi2,fma,f16c"

inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
         __builtin_cpu_supports("fma");
}

template <class Body>
__attribute__((target(SW_AVX2), flatten)) void run_with_avx2(const Body& body) {
  body();
}

template <class Body>
__attribute__((target(SW_AVX2 ",avx512f,avx512bw,avx512dq,avx512vl"), flatten)) void
run_with_avx512(const Body& body) {
  body();
}

// Compilers do not find these two instructions by themselves.
__attribute__((target(SW_AVX2))) inline void convert_eight(const Float16* from, float* to) {
  _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}
__attribute__((target(SW_AVX2))) inline void convert_eight(const float* from, Float16* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
}
#endif

// Runs a copy of `body`, and of all that it calls, that was compiled for this processor's vectors.
// Every copy gives the same bits.
template <class Body>
void vectorized(const Body& body) {
#ifdef SW_X86_VECTORS
  if (__builtin_cpu_supports("avx512vl")) return run_with_avx512(body);
  if (has_avx2()) return run_with_avx2(body);
#endif
  body();
}

template <class From, class To>
SW_INLINE void convert_run(const From* from, To* to, int count) {
  int done = 0;
#ifdef SW_X86_VECTORS
  if constexpr (requires { convert_eight(from, to); }) {
    for (const int end = has_avx2() ? count / 8 * 8 : 0; done < end; done += 8)
      convert_eight(from + done, to + done);
  }
#endif
  SW_LANES
  for (int i = done; i < count; ++i) to[i] = convert<To>(from[i]);
}

// A run of up to kMost values for a loop to read. f16s are widened first, which is far quicker than
// converting them in that loop.
template <class Stored, int kMost>
class ReadyRun {
 public:
  ReadyRun(const Stored* values, int count) : values_(values) {
    if constexpr (kWidens) convert_run(values, widened_, count);
  }
  auto operator[](int64_t i) const {
    if constexpr (kWidens) {
      return widened_[i];
    } else {
      return values_[i];
    }
  }

 private:
  static constexpr bool kWidens = std::is_same_v<Stored, Float16>;

  const Stored* values_;
  alignas(64) float widened_[kWidens ? kMost : 1];
};

}  // namespace stepwell::kit
