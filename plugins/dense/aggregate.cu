#include <stepwell/plugin/packet.cuh>

#include "aggregate.hpp"

namespace stepwell::dense {
namespace {

constexpr int kThreads = 256;

// The last packet of a row overlaps its neighbour, so that each is full and loads with no branch.
template <int kSize, bool kAligned>
struct FullPacket : GpuPacket<kSize> {
  __device__ FullPacket(int64_t begin, int64_t width)
      : GpuPacket<kSize>{kAligned ? begin : min(begin, width - kSize), kSize, kAligned} {}

  template <int kWidth>
  __device__ Words<kSize, kWidth> load(const void* array, int /*width*/) const {
    return load_full<kSize, kAligned>(static_cast<const Unsigned<kWidth>*>(array) + this->begin);
  }
};

// For a row that is shorter than a packet.
struct OnlyPacket : GpuPacket<4> {
  __device__ OnlyPacket(int64_t /*begin*/, int64_t width)
      : GpuPacket<4>{0, static_cast<int>(width)} {}
};

// Bound by memory. A thread takes one packet of one row, and walks its neighbours.
template <class Packet, class Job>
__global__ void __launch_bounds__(kThreads)
    rows_kernel(const __grid_constant__ Job job, int64_t packets) {
  const int64_t row = global_thread() / packets;
  const Packet packet((global_thread() - row * packets) * Packet::kCapacity, job.nodes.width);
  await_previous_kernel();
  if (row < job.rows) job(packet, row);
}

template <class Packet, class Job>
Task launch(const Job& job) {
  const int64_t packets = ceil_div(job.nodes.width, Packet::kCapacity);
  return launcher(rows_kernel<Packet, Job>, ceil_div(job.rows * packets, kThreads), kThreads, job,
                  packets);
}

}  // namespace

template <class Job>
Task plan_rows_on_cuda(const Job& job) {
  const bool aligned = are_vector_aligned(job.nodes.data, job.nodes.mask, job.joined.data);
  const int64_t width = job.nodes.width;
  if (aligned && width % 8 == 0) return launch<FullPacket<8, true>>(job);
  if (aligned && width % 4 == 0) return launch<FullPacket<4, true>>(job);
  return width >= 4 ? launch<FullPacket<4, false>>(job) : launch<OnlyPacket>(job);
}

#define SW_INSTANTIATE(Stored)                                                  \
  template Task plan_rows_on_cuda(const MeanForward<Stored, TreeChildren>&);    \
  template Task plan_rows_on_cuda(const MeanForward<Stored, GraphNeighbours>&); \
  template Task plan_rows_on_cuda(const MeanBackward<Stored>&);
SW_INSTANTIATE(float)
SW_INSTANTIATE(Float16)
SW_INSTANTIATE(BFloat16)

}  // namespace stepwell::dense
