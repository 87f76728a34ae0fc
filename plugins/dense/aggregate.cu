#include <stepwell/plugin/packet.cuh>

#include "aggregate.hpp"

namespace stepwell::dense {
namespace {

constexpr int kThreads = 256;

// Bound by memory. A thread takes one packet of one row, and walks its neighbours.
template <int kSize, bool kAligned, class Job>
__global__ void __launch_bounds__(kThreads)
    rows_kernel(const __grid_constant__ Job job, int64_t packets) {
  const int64_t row = global_thread() / packets, begin = (global_thread() - row * packets) * kSize;
  const int count = kAligned ? kSize : lesser<int64_t>(kSize, job.nodes.width - begin);
  await_previous_kernel();
  if (row < job.rows) job(GpuPacket<kSize>{begin, count, kAligned}, row);
}

template <int kSize, bool kAligned, class Job>
Task launch(const Job& job) {
  const int64_t packets = ceil_div(job.nodes.width, kSize);
  return launcher(rows_kernel<kSize, kAligned, Job>, ceil_div(job.rows * packets, kThreads),
                  kThreads, job, packets);
}

}  // namespace

template <class Job>
Task plan_rows_on_cuda(const Job& job) {
  const bool aligned = are_vector_aligned(job.nodes.data, job.nodes.mask, job.joined.data);
  if (aligned && job.nodes.width % 8 == 0) return launch<8, true>(job);
  return aligned && job.nodes.width % 4 == 0 ? launch<4, true>(job) : launch<4, false>(job);
}

#define SW_INSTANTIATE(Stored)                                                  \
  template Task plan_rows_on_cuda(const MeanForward<Stored, TreeChildren>&);    \
  template Task plan_rows_on_cuda(const MeanForward<Stored, GraphNeighbours>&); \
  template Task plan_rows_on_cuda(const MeanBackward<Stored>&);
SW_INSTANTIATE(float)
SW_INSTANTIATE(Float16)
SW_INSTANTIATE(BFloat16)

}  // namespace stepwell::dense
