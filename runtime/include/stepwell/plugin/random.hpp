// Counter-based random numbers. They depend on the consumer's key, its call number and a logical
// element, and never on a thread or a launch shape, so both devices draw the same bits.
#pragma once

#include <stepwell/abi.h>

#include <stepwell/attributes.hpp>
#include <stepwell/options.hpp>
#include <stepwell/plugin/vectors.hpp>
#include <utility>

// Left alone, Random123 compiles for the device only under nvcc, and pulls in SSE wrappers.
#ifdef __CUDACC__
#define R123_CUDA_DEVICE __host__ __device__
#endif
#define R123_USE_SSE 0
#define R123_USE_PHILOX_64BIT 0
#include <Random123/philox.h>

namespace stepwell::kit {

// The runtime reads this option of a random op. Inside a hook, the hook's name is used.
inline constexpr Option kRandomName = Option::string(
    "name", Option::kOptional, "Names its random sequence, which checkpoints then keep.");

struct RandomBits {
  uint32_t words[4];

  SW_INLINE uint64_t first() const { return uint64_t{words[1]} << 32 | words[0]; }
  SW_INLINE uint64_t second() const { return uint64_t{words[3]} << 32 | words[2]; }
};

// The numbers of one call.
struct Generator {
  uint64_t key, call;

  SW_INLINE RandomBits operator()(uint64_t element) const {
    const philox4x32_ctr_t counter = {{low(element), high(element), low(call), high(call)}};
    const philox4x32_ctr_t bits = philox4x32_R(kRounds, counter, {{low(key), high(key)}});
    return {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};
  }

  // The words of `count` elements from `first` on, in order.
  SW_INLINE void fill(uint64_t first, int count, uint32_t* words) const {
    int done = 0;
#ifdef SW_X86_VECTORS
    for (const int end = has_avx2() ? count / 4 * 4 : 0; done < end; done += 4)
      fill_four(first + done, words + 4 * done);
#endif
    SW_UNROLL
    for (int i = done; i < count; ++i) {
      const RandomBits bits = (*this)(first + i);
      SW_UNROLL
      for (int j = 0; j < 4; ++j) words[4 * i + j] = bits.words[j];
    }
  }

 private:
  static constexpr int kRounds = 10;

  SW_INLINE static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
  SW_INLINE static uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

#ifdef SW_X86_VECTORS
  // Compilers do not find the widening multiply. A word is the low half of a 64-bit lane, and the
  // high half is ignored.
  __attribute__((target(SW_AVX2))) void fill_four(uint64_t first, uint32_t* words) const {
    __m256i a = _mm256_add_epi64(_mm256_set1_epi64x(first), _mm256_setr_epi64x(0, 2, 1, 3));
    __m256i b = _mm256_srli_epi64(a, 32);
    __m256i c = _mm256_set1_epi32(low(call));
    __m256i d = _mm256_set1_epi32(high(call));
    for (uint32_t round = 0; round < kRounds; ++round) {
      const __m256i of_a = _mm256_mul_epu32(a, _mm256_set1_epi32(PHILOX_M4x32_0));
      const __m256i of_c = _mm256_mul_epu32(c, _mm256_set1_epi32(PHILOX_M4x32_1));
      a = _mm256_srli_epi64(of_c, 32) ^ b ^ _mm256_set1_epi32(low(key) + round * PHILOX_W32_0);
      c = _mm256_srli_epi64(of_a, 32) ^ d ^ _mm256_set1_epi32(high(key) + round * PHILOX_W32_1);
      b = of_c;
      d = of_a;
    }
    const __m256i ab = _mm256_blend_epi32(a, _mm256_slli_epi64(b, 32), 0xaa);
    const __m256i cd = _mm256_blend_epi32(c, _mm256_slli_epi64(d, 32), 0xaa);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(words), _mm256_unpacklo_epi64(ab, cd));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(words + 8), _mm256_unpackhi_epi64(ab, cd));
  }
#endif
};

// Maps 64 random bits onto [0, bound). No value's probability is off by more than 2^-64.
SW_INLINE uint64_t uniform_below(uint64_t bits, uint64_t bound) {
#ifdef __CUDA_ARCH__
  return __umul64hi(bits, bound);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(bits) * bound >> 64);
#endif
}

// Takes the consumer's next call on the CPU. Kernels use begin_call in cuda.cuh.
inline Generator next_call(const sw_random& random, uint64_t advance = 1) {
  return {random.key, std::exchange(*random.call, *random.call + advance)};
}

}  // namespace stepwell::kit
