// Stores into the shared memory of other blocks of a cluster. The receiver counts the bytes that
// arrive, so that neither side needs a fence or a barrier across the cluster.
#pragma once

#include <cstdint>

namespace stepwell::dense {

// In shared memory, at the same place in every block. It serves once.
class Arrivals {
 public:
  // One thread calls both, and the cluster synchronises before anything is sent.
  __device__ void open() {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(local(this)) : "memory");
  }
  __device__ void expect(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(local(this)), "r"(bytes)
                 : "memory");
  }

  // `to` is where it would go in this block.
  __device__ void send(int block, const void* to, uint32_t word) const {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
                     remote(to, block)),
                 "r"(word), "r"(remote(this, block))
                 : "memory");
  }
  __device__ void send(int block, const void* to, const float (&four)[4]) const {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
        "[%5];" ::"r"(remote(to, block)),
        "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]), "r"(remote(this, block))
        : "memory");
  }

  __device__ void await() const {
    for (uint32_t done = 0; done == 0;) {  // NOLINT(bugprone-infinite-loop): the asm sets it.
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0;"
          "selp.u32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(local(this))
          : "memory");
    }
  }

 private:
  __device__ static uint32_t local(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
  }
  __device__ static uint32_t remote(const void* pointer, int block) {
    uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(local(pointer)), "r"(block));
    return address;
  }

  uint64_t barrier_;
};

}  // namespace stepwell::dense
