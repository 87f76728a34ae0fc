// Counter-based random numbers. They depend on the consumer's key, its call number and a logical
// element, and never on a thread or a launch shape, so both devices draw the same bits.
#pragma once

#include <stepwell/abi.h>

#include <stepwell/attributes.hpp>
#include <stepwell/options.hpp>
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
    const philox4x32_ctr_t bits = philox4x32_R(10, counter, {{low(key), high(key)}});
    return {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};
  }

  // The words of `count` elements from `first` on, in order.
  SW_INLINE void fill(uint64_t first, int count, uint32_t* words) const {
    SW_UNROLL
    for (int i = 0; i < count; ++i) {
      const RandomBits bits = (*this)(first + i);
      SW_UNROLL
      for (int j = 0; j < 4; ++j) words[4 * i + j] = bits.words[j];
    }
  }

 private:
  SW_INLINE static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }
  SW_INLINE static uint32_t high(uint64_t value) { return static_cast<uint32_t>(value >> 32); }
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
