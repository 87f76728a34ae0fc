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

// `count` boxes in the memory of as many Ts. It is laid out a word at a time, so that threads which
// collect neighbouring boxes read neighbouring addresses.
template <class T>
struct Mailboxes {
  void* memory;
  int count;

  __device__ void post(int box, const T& value) const {
    const auto mail = bit_cast<Mail>(value);
#pragma unroll
    for (int i = 0; i < kWords; ++i) word(box, i).store(mail.words[i] ^ kNoWord, kRelaxed);
  }

  __device__ T collect(int box) const {
    Mail mail;
    for (bool whole = false; !whole;) {
      whole = true;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        mail.words[i] = word(box, i).load(kRelaxed) ^ kNoWord;
        whole &= mail.words[i] != kNoWord;
      }
    }
#pragma unroll
    for (int i = 0; i < kWords; ++i) word(box, i).store(0, kRelaxed);
    return bit_cast<T>(mail);
  }

 private:
  static_assert(sizeof(T) % sizeof(uint64_t) == 0);
  static constexpr int kWords = sizeof(T) / sizeof(uint64_t);
  static constexpr auto kRelaxed = atomics::memory_order_relaxed;
  struct Mail {
    uint64_t words[kWords];
  };

  __device__ DeviceAtomic<uint64_t> word(int box, int i) const {
    return DeviceAtomic<uint64_t>(static_cast<uint64_t*>(memory)[int64_t{i} * count + box]);
  }
};

}  // namespace stepwell::kit
