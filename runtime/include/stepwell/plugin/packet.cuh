// The GPU's packet: kSize elements in one thread's registers. See packet.hpp for the interface.
//
// Loading only moves raw words, so a thread's loads from all its arrays are in flight together
// before anything is decoded, even where dtypes are known only at run time.
#pragma once

#include <stepwell/plugin/cuda.cuh>
#include <stepwell/plugin/packet.hpp>

namespace stepwell::kit {

template <int kBytes>
using Unsigned = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

// kCount elements of up to kWidest bytes each, packed as they are in memory.
template <int kCount, int kWidest>
struct Words {
  uint32_t at[kCount * kWidest / 4] = {};

  template <class Stored>
  __device__ Stored get(int i) const {
    constexpr int kWidth = sizeof(Stored);
    if constexpr (kWidth == 8) {
      return bit_cast<Stored>(uint64_t{at[2 * i + 1]} << 32 | at[2 * i]);
    } else if constexpr (kWidth == 1) {
      return bit_cast<Stored>(static_cast<uint8_t>(__byte_perm(at[i / 4], 0, 0x4440 + i % 4)));
    } else {
      return bit_cast<Stored>(
          static_cast<Unsigned<kWidth>>(at[i * kWidth / 4] >> i * kWidth % 4 * 8));
    }
  }

  template <class Stored>
  __device__ void set(int i, Stored value) {
    constexpr int kWidth = sizeof(Stored);
    const auto bits = bit_cast<Unsigned<kWidth>>(value);
    uint32_t& word = at[i * kWidth / 4];
    if constexpr (kWidth == 1) {
      word = __byte_perm(word, bits, 0x3210 + ((4 - i % 4) << i % 4 * 4));
    } else if constexpr (kWidth == 2) {
      word = __byte_perm(word, bits, i % 2 == 0 ? 0x3254 : 0x5410);
    } else {
      word = static_cast<uint32_t>(bits);
      if constexpr (kWidth == 8) at[2 * i + 1] = bits >> 32;
    }
  }
};

inline constexpr int kVectorBytes = 16;

template <class... Pointers>
SW_INLINE bool are_vector_aligned(const Pointers*... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...) % kVectorBytes == 0;
}

// How many elements lie before the next whole vector.
template <class T>
SW_INLINE int to_alignment(const T* at) {
  return -reinterpret_cast<uintptr_t>(at) % kVectorBytes / sizeof(T);
}

// The compiler cannot tell where a pointer from a table points, and would use slower instructions.
template <class T>
__device__ T* global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

template <int kSize>
struct GpuPacket {
  static constexpr int kCapacity = kSize;
  static constexpr int kBlocks = 1;
  static constexpr int kLanesPerBlock = SW_BLOCK / kSize;

  int64_t begin;
  int count;  // Elements past it read as zero, and are not written.
  // It is known to be full, and every array aligned. If not, each access looks for itself.
  bool whole = false;
  int ahead = 0;  // If not zero, a load also asks L2 for the packet that is this many elements on.

  __device__ static constexpr int size() { return kSize; }
  __device__ bool holds(int i) const { return i < count; }

  template <int kWidest>
  __device__ Words<kSize, kWidest> load(const void* array, int width) const {
    Words<kSize, kWidest> words;
    if (array == nullptr) return words;
    if (kWidest == 8 || width == kWidest) {
      read<kWidest>(array, words);
    } else if (width == 2) {
      read<2>(array, words);
    } else {
      read<1>(array, words);
    }
    return words;
  }

  template <class Stored, class Loaded, class Real>
  __device__ static void convert_to(const Loaded& loaded, Real* values) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = convert<Real>(loaded.template get<Stored>(i));
  }

  template <class Stored, class ValueAt>
  __device__ void store(void* array, const ValueAt& value_at) const {
    Words<kSize, sizeof(Stored)> words;
#pragma unroll
    for (int i = 0; i < kSize; ++i) words.template set<Stored>(i, value_at(i));
    Stored* to = global(static_cast<Stored*>(array) + begin);
    if (is_vector(to)) {
      using Vector = VectorOf<sizeof(Stored)>;
#pragma unroll
      for (int i = 0; i < kSize * sizeof(Stored) / 4; i += Vector::kWords) {
        Vector vector;
#pragma unroll
        for (int j = 0; j < Vector::kWords; ++j) vector.at[j] = words.at[i + j];
        reinterpret_cast<Vector*>(to)[i / Vector::kWords] = vector;
      }
    } else {
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        if (holds(i)) to[i] = words.template get<Stored>(i);
      }
    }
  }

  template <class Stored>
  __device__ Stored load_for_block(const Stored* array, int /*block*/) const {
    const Stored* from = global(array + static_cast<uint64_t>(begin) / SW_BLOCK);
    prefetch(from + ahead / SW_BLOCK);
    return count > 0 ? *from : Stored{};
  }
  template <class Stored>
  __device__ void store_for_block(Stored* array, int /*block*/, Stored value) const {
    if (count > 0 && threadIdx.x % kLanesPerBlock == 0) {
      *global(array + static_cast<uint64_t>(begin) / SW_BLOCK) = value;
    }
  }

  // The whole warp calls this: neighbouring lanes share a block.
  template <class ValueAt>
  __device__ uint32_t block_max(int /*block*/, const ValueAt& value_at) const {
    uint32_t most = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) most = holds(i) ? max(most, value_at(i)) : most;
    __syncwarp();  // All of them have read the block's old value before one writes the new.
    return warp_merge<kLanesPerBlock>(most, Max{});
  }

 private:
  __device__ void prefetch(const void* address) const {
    if (ahead != 0) asm volatile("prefetch.L2 [%0];" : : "l"(address));
  }

  template <int kWidth>
  struct alignas(lesser(kVectorBytes, kSize* kWidth)) VectorOf {
    static constexpr int kWords = lesser(kVectorBytes, kSize* kWidth) / 4;
    uint32_t at[kWords];
  };

  template <class T>
  __device__ bool is_vector(const T* address) const {
    return whole || (count == kSize &&
                     reinterpret_cast<uintptr_t>(address) % alignof(VectorOf<sizeof(T)>) == 0);
  }

  template <int kWidth, class To>
  __device__ void read(const void* array, To& words) const {
    if constexpr (kSize * kWidth <= sizeof(To) && kSize * kWidth >= 4) {
      const auto* from = global(static_cast<const Unsigned<kWidth>*>(array) + begin);
      prefetch(from + ahead);
      if (is_vector(from)) {
        using Vector = VectorOf<kWidth>;
#pragma unroll
        for (int i = 0; i < kSize * kWidth / 4; i += Vector::kWords) {
          const Vector vector = reinterpret_cast<const Vector*>(from)[i / Vector::kWords];
#pragma unroll
          for (int j = 0; j < Vector::kWords; ++j) words.at[i + j] = vector.at[j];
        }
      } else {
#pragma unroll
        for (int i = 0; i < kSize; ++i) {
          if (holds(i)) words.set(i, from[i]);
        }
      }
    }
  }
};

// A full packet, from an address that need be aligned only for one element unless kAligned. It has
// no branch, so several can be in flight.
template <int kSize, bool kAligned, class Stored>
__device__ Words<kSize, sizeof(Stored)> load_full(const Stored* from) {
  constexpr int kWidth = sizeof(Stored);
  Words<kSize, kWidth> words;
  const auto* elements = global(reinterpret_cast<const Unsigned<kWidth>*>(from));
  if constexpr (kAligned) {
    __builtin_assume(from != nullptr);
    words = GpuPacket<kSize>{0, kSize, true}.template load<kWidth>(from, kWidth);
  } else if constexpr (kWidth == 2) {
    // All but two of the elements come in aligned pairs, which are then shifted into place.
    constexpr int kPairs = kSize / 2 - 1;
    const bool is_odd = reinterpret_cast<uintptr_t>(from) % 4 != 0;
    const uint32_t lone = elements[is_odd ? 0 : kSize - 2];
    uint32_t before = lone << 16;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const uint32_t pair = reinterpret_cast<const uint32_t*>(elements + is_odd)[i];
      words.at[i] = __funnelshift_l(before, pair, is_odd ? 16 : 0);
      before = pair;
    }
    words.at[kPairs] = __byte_perm(is_odd ? before >> 16 : lone, elements[kSize - 1], 0x5410);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) words.set(i, elements[i]);
  }
  return words;
}

}  // namespace stepwell::kit
