#pragma once

#include <stepwell/scalar.hpp>

namespace stepwell {

// A fence between a record and a "ready" flag would hold each step up for a trip to the host. So a
// record's words arrive in any order, and the host takes it once they match its seal: a hash of
// them and of the record's position in the ring.
struct SealedRecord {
  static constexpr int kWords = sizeof(sw_record) / sizeof(uint64_t);
  static constexpr int kWordsBeforeStatistics = offsetof(sw_record, statistics) / sizeof(uint64_t);

  uint64_t words[kWords];

  SW_INLINE static SealedRecord of(sw_record record, uint64_t position) {
    record.seal = 0;
    auto sealed = bit_cast<SealedRecord>(record);
    uint64_t hash = position;
    SW_UNROLL
    for (int i = 0; i < kWords; ++i) {
      if (!is_sent(record, i)) break;
      hash = (hash ^ sealed.words[i]) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    }
    sealed.words[0] |= static_cast<uint32_t>(hash) | 1;  // Never zero, as an unused slot's is.
    return sealed;
  }

  SW_INLINE static bool is_sent(const sw_record& record, int word) {
    return word < kWordsBeforeStatistics || record.kind >= SW_RECORD_CHECK;
  }
};

}  // namespace stepwell
