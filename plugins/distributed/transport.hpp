#pragma once

#include <stepwell/plugin/plugin.hpp>

namespace stepwell::distributed {

using namespace kit;

// In mapped host memory. It shows a watchdog whether the GPU is waiting for other ranks, which the
// host cannot tell from a replayed graph.
struct Pulse {
  uint32_t waiting, beats;
  uint32_t lost;  // The watchdog gave up, so what the collectives deliver is garbage.
};

// Collectives on the device's memory, in place. Every rank calls the same ones in the same order.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual DType wire_dtype(DType dtype) const = 0;  // The one that it adds such values in.
  virtual Pulse* pulse() const { return nullptr; }

  virtual void sum(void* data, int64_t count, DType dtype, Stream stream) = 0;
  // These two are over a part for each rank. The first leaves only this rank's part summed.
  virtual void sum_own_part(void* data, int64_t count_each, DType dtype, Stream stream) = 0;
  virtual void gather_parts(void* data, int64_t bytes_each, Stream stream) = 0;
  // From rank 0. It waits for the device.
  virtual void broadcast_now(const std::vector<Tensor>& tensors) = 0;
};

class World;
std::unique_ptr<Transport> mpi_transport(World& world);
std::unique_ptr<Transport> nccl_transport(World& world);

}  // namespace stepwell::distributed
