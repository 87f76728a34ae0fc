// A packet is the run of neighbouring elements that one thread has in hand. Code that is written
// over packets serves both devices: this is the CPU's, and packet.cuh has the GPU's.
#pragma once

#include <stepwell/plugin/vectors.hpp>

namespace stepwell::kit {

// Asks for the elements that a loop will reach shortly after the `count` at `data`. A processor's
// own prefetcher stops at the end of each page.
SW_INLINE void prefetch_after([[maybe_unused]] const void* data, int count, int width) {
  constexpr int kLine = 64;
  [[maybe_unused]] constexpr int kElementsAhead = 256;
  for (int byte = 0; byte < count * width; byte += kLine) {
#ifndef __CUDA_ARCH__
    __builtin_prefetch(static_cast<const char*>(data) + (kElementsAhead * width + byte));
#endif
  }
}

// A whole packet has kSize elements, so its loops compile to straight vector code.
template <int kSize, bool kWhole>
struct CpuPacket {
  static constexpr int kCapacity = kSize;
  static constexpr int kBlocks = ceil_div(kSize, SW_BLOCK);

  int64_t begin;
  int count = kSize;

  struct Loaded {
    const void* data;

    template <class Stored>
    SW_INLINE Stored get(int i) const {
      return static_cast<const Stored*>(data)[i];
    }
  };

  SW_INLINE int size() const { return kWhole ? kSize : count; }
  SW_INLINE static bool holds(int /*i*/) { return true; }

  // Starts reading this packet's part of an array whose elements have `width` bytes.
  template <int kWidest>
  SW_INLINE Loaded load(const void* array, int width) const {
    if (array == nullptr) return {};
    const char* data = static_cast<const char*>(array) + begin * width;
    prefetch_after(data, kSize, width);
    return {data};
  }

  template <class Stored, class Real>
  SW_INLINE void convert_to(const Loaded& loaded, Real* values) const {
    convert_run(static_cast<const Stored*>(loaded.data), values, size());
  }

  template <class Stored, class ValueAt>
  SW_INLINE void store(void* array, const ValueAt& value_at) const {
    Stored* to = static_cast<Stored*>(array) + begin;
    const int end = size();
    if constexpr (std::is_same_v<Stored, uint8_t>) {
      uint32_t wide[kSize];  // A loop that might store a byte anywhere does not vectorise.
      SW_LANES
      for (int i = 0; i < end; ++i) wide[i] = value_at(i);
      SW_LANES
      for (int i = 0; i < end; ++i) to[i] = static_cast<uint8_t>(wide[i]);
    } else if constexpr (kIsHalf<Stored>) {  // NOLINT(bugprone-branch-clone)
      // Nor does one that copies whole structs.
      SW_LANES
      for (int i = 0; i < end; ++i) to[i].bits = value_at(i).bits;
    } else {
      SW_LANES
      for (int i = 0; i < end; ++i) to[i] = value_at(i);
    }
  }

  // The same two for arrays with one value for each block of SW_BLOCK elements.
  template <class Stored>
  SW_INLINE Stored load_for_block(const Stored* array, int block) const {
    return block * SW_BLOCK < size() ? array[begin / SW_BLOCK + block] : Stored{};
  }
  template <class Stored>
  SW_INLINE void store_for_block(Stored* array, int block, Stored value) const {
    if (block * SW_BLOCK < size()) array[begin / SW_BLOCK + block] = value;
  }

  // The greatest value_at(i) in a block.
  template <class ValueAt>
  SW_INLINE uint32_t block_max(int block, const ValueAt& value_at) const {
    uint32_t most = 0;
    const int end = lesser(size(), (block + 1) * SW_BLOCK);
    for (int i = block * SW_BLOCK; i < end; ++i) most = greater(most, value_at(i));
    return most;
  }
};

template <class Packet, class Body>
SW_INLINE void for_each(const Packet& packet, const Body& body) {
  const int size = packet.size();
  SW_LANES
  for (int i = 0; i < size; ++i) body(i);
}

// visit_float, for the dtypes that are computed in Real.
SW_ANY_CALLER
template <class Real, class Body>
SW_INLINE decltype(auto) visit_stored(DType dtype, const Body& body) {
  if constexpr (std::is_same_v<Real, double>) {
    return body(double{});
  } else {
    if (dtype == DType::bf16) return body(BFloat16{});
    if (dtype == DType::f16) return body(Float16{});
    return body(float{});
  }
}

template <class Real, class Packet, class Loaded>
SW_INLINE void decode(const Packet& packet, const Loaded& loaded, DType dtype, Real* values) {
  visit_stored<Real>(
      dtype, [&]<class Stored>(Stored) { packet.template convert_to<Stored>(loaded, values); });
}

}  // namespace stepwell::kit
