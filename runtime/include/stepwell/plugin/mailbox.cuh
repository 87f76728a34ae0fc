// Passes a small value from one block to another with no fence and no counter, which would cost a
// microsecond: each 64-bit word shows by itself that it has arrived. A box starts zeroed, and is
// zeroed again once it is collected.
//
// The collector waits, so it must have a higher block index than the poster. Blocks start in that
// order, as CUB's scans also rely on.
#pragma once

#include <stepwell/plugin/report.hpp>

namespace stepwell::kit {

// No word of a value may be this: as a double it is a signalling NaN, as an integer a negative.
inline constexpr uint64_t kNoWord = 0xfff0'5a5a'5a5a'5a5a;

template <class T>
struct Mail {
  static_assert(sizeof(T) % sizeof(uint64_t) == 0);
  static constexpr int kWords = sizeof(T) / sizeof(uint64_t);
  uint64_t words[kWords];

  __device__ static DeviceAtomic<uint64_t> word(T* box, int i) {
    __builtin_assume(__isGlobal(box));
    return DeviceAtomic<uint64_t>(reinterpret_cast<uint64_t*>(box)[i]);
  }
};

template <class T>
__device__ void post(T* box, const T& value) {
  const auto mail = bit_cast<Mail<T>>(value);
#pragma unroll
  for (int i = 0; i < Mail<T>::kWords; ++i) {
    Mail<T>::word(box, i).store(mail.words[i] ^ kNoWord, atomics::memory_order_relaxed);
  }
}

template <class T>
__device__ T collect(T* box) {
  Mail<T> mail;
  for (bool whole = false; !whole;) {
    whole = true;
#pragma unroll
    for (int i = 0; i < Mail<T>::kWords; ++i) {
      mail.words[i] = Mail<T>::word(box, i).load(atomics::memory_order_relaxed) ^ kNoWord;
      whole &= mail.words[i] != kNoWord;
    }
  }
#pragma unroll
  for (int i = 0; i < Mail<T>::kWords; ++i)
    Mail<T>::word(box, i).store(0, atomics::memory_order_relaxed);
  return bit_cast<T>(mail);
}

}  // namespace stepwell::kit
