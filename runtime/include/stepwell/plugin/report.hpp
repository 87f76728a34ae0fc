// How kernels on either device tell the host something, without waiting for it.
#pragma once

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
  return {0, kind, text, -1, 0, {first, second}, 0, {}};
}

// Pass it to kernels by value. Any number of threads may use it at once.
struct Reporter {
  static constexpr uint64_t kFull = ~uint64_t{0};

  sw_step* step;
  sw_ring* ring;

  // A fault halts the run, and only the first is kept. Other records join the ring.
  SW_INLINE void report(sw_record record) const {
    record.step = step->steps + 1;
    if (record.kind < SW_RECORD_FAULT) {
      const uint64_t position = reserve(1);
      if (position != kFull) write(position, record);
    } else if (DeviceAtomic<int32_t>(step->halt).exchange(1, atomics::memory_order_relaxed) == 0) {
      publish(*ring->first_fault, record, 1);
    }
  }

  // The first of `count` positions in a row, each of which must then be written; or kFull.
  SW_INLINE uint64_t reserve(uint64_t count) const {
    constexpr auto kRelaxed = atomics::memory_order_relaxed;
    const DeviceAtomic<uint64_t> written(ring->written);
    const DeviceAtomic<uint64_t> known_read(ring->known_read);
    uint64_t position = written.load(kRelaxed);
    do {
      if (position + count <= known_read.load(kRelaxed) + ring->capacity) continue;
      const uint64_t read = SystemAtomic<uint64_t>(*ring->read).load(atomics::memory_order_acquire);
      known_read.store(read, kRelaxed);
      if (position + count > read + ring->capacity) {
        DeviceAtomic<uint64_t>(ring->dropped).fetch_add(count, kRelaxed);
        return kFull;
      }
    } while (!written.compare_exchange_weak(position, position + count, kRelaxed));
    return position;
  }

  SW_INLINE void write(uint64_t position, const sw_record& record) const {
    publish(ring->records[position & (ring->capacity - 1)], record,
            static_cast<uint32_t>(position + 1));
  }

 private:
  SW_INLINE static void publish(sw_record& slot, const sw_record& record, uint32_t sequence) {
    slot.kind = record.kind;
    slot.text = record.text;
    slot.tensor = record.tensor;
    slot.step = record.step;
    slot.arguments[0] = record.arguments[0];
    slot.arguments[1] = record.arguments[1];
    slot.value = record.value;
    if (record.kind >= SW_RECORD_WARNING) slot.statistics = record.statistics;
    SystemAtomic<uint32_t>(slot.sequence).store(sequence, atomics::memory_order_release);
  }
};

}  // namespace stepwell::kit
