// How kernels on either device tell the host something, without waiting for it.
#pragma once

#include <stepwell/record.hpp>
#include <stepwell/statistics.hpp>

#ifdef __CUDACC__
#include <cuda/atomic>
#else
#include <atomic>
#endif

namespace stepwell::kit {

#ifdef __CUDACC__
namespace atomics = ::cuda::std;
template <class T>
using DeviceAtomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_device>;
template <class T>
using SystemAtomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_system>;
#else
namespace atomics = ::std;
template <class T>
using DeviceAtomic = std::atomic_ref<T>;
template <class T>
using SystemAtomic = std::atomic_ref<T>;
#endif

// A record with a text from Context::label, whose {0} and {1} are the two arguments.
SW_INLINE sw_record message(int32_t kind, int32_t text, int64_t first = 0, int64_t second = 0) {
  return {0, kind, text, -1, 0, {first, second}, 0, -1, {}};
}

// Pass it to kernels by value. Any number of threads may use it at once.
struct Reporter {
  static constexpr uint64_t kFull = ~uint64_t{0};

  sw_step* step;
  sw_ring ring;
  bool is_hook;

  // A fault halts the run, and only the first is kept. Other records join the ring.
  SW_INLINE void report(sw_record record) const {
    record.step = step->steps + 1;
    record.origin = step->origin;
    if (record.kind < SW_RECORD_FAULT) {
      const uint64_t position = reserve(1);
      if (position != kFull) write(position, record);
      return;
    }
    if (is_hook) DeviceAtomic<int32_t>(step->halt).store(1, kRelaxed);
    if (DeviceAtomic<int32_t>(step->faulted).exchange(1, kRelaxed) == 0)
      publish(ring.first_fault, record, 0);
  }

  // The first of `count` positions in a row, each of which must then be written; or kFull.
  SW_INLINE uint64_t reserve(uint64_t count) const { return reserve(count, counts()); }

  // The same in two halves, for a caller that has other loads to start in between.
  SW_INLINE sw_ring_counts counts() const {
    return {DeviceAtomic<uint64_t>(ring.counts->written).load(kRelaxed), 0,
            DeviceAtomic<uint64_t>(ring.counts->known_read).load(kRelaxed)};
  }
  SW_INLINE uint64_t reserve(uint64_t count, sw_ring_counts seen) const {
    const DeviceAtomic<uint64_t> written(ring.counts->written);
    do {
      if (!has_room(seen, count)) return kFull;
    } while (!written.compare_exchange_weak(seen.written, seen.written + count, kRelaxed));
    return seen.written;
  }

  SW_INLINE void write(uint64_t position, const sw_record& record) const {
    publish(ring.records + (position & (ring.capacity - 1)), record, position);
  }

 private:
  static constexpr auto kRelaxed = atomics::memory_order_relaxed;

  SW_INLINE bool has_room(sw_ring_counts& seen, uint64_t count) const {
    if (seen.written + count <= seen.known_read + ring.capacity) return true;
    seen.known_read = SystemAtomic<uint64_t>(*ring.read).load(atomics::memory_order_acquire);
    DeviceAtomic<uint64_t>(ring.counts->known_read).store(seen.known_read, kRelaxed);
    if (seen.written + count <= seen.known_read + ring.capacity) return true;
    DeviceAtomic<uint64_t>(ring.counts->dropped).fetch_add(count, kRelaxed);
    return false;
  }

  SW_INLINE static void publish(sw_record* slot, const sw_record& record, uint64_t position) {
    const SealedRecord sealed = SealedRecord::of(record, position);
    SW_UNROLL
    for (int i = 0; i < SealedRecord::kWords; ++i) {
      if (!SealedRecord::is_sent(record, i)) break;
      SystemAtomic<uint64_t>(reinterpret_cast<uint64_t*>(slot)[i]).store(sealed.words[i], kRelaxed);
    }
  }
};

}  // namespace stepwell::kit
