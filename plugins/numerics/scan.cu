#include <stepwell/plugin/chunks.cuh>

#include "scan.hpp"

namespace stepwell::numerics {
namespace {

constexpr int kLoadsInFlight = 4;
constexpr int kBlocksPerMultiprocessor = 5;

// A thread adds the same elements in the same order whatever the alignment, so a view gives the
// same bits as a copy of it.
template <class Stored>
__device__ Statistics scan_chunk(const sw_binding& tensor, const Chunk& chunk) {
  using Real = RealFor<Stored>;
  constexpr int kWidth = sizeof(Stored);
  constexpr int kSize = kVectorBytes / kWidth;
  constexpr int kRound = kChunkThreads * kSize;

  auto tally = Tally<Real>::empty();
  const auto add = [&](const GpuPacket<kSize>& packet, const Words<kSize, kWidth>& words) {
    for_each(packet, [&](int i) {
      if (packet.holds(i)) tally.add(convert<Real>(words.template get<Stored>(i)));
    });
  };

  const bool aligned = are_vector_aligned(tensor.data);
  int done = 0;
#pragma unroll 1
  for (; aligned && done + kLoadsInFlight * kRound <= chunk.count;
       done += kLoadsInFlight * kRound) {
    const auto packet = [&](int i) {
      return GpuPacket<kSize>{chunk.begin + done + i * kRound + threadIdx.x * kSize, kSize, true};
    };
    Words<kSize, kWidth> words[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i)
      words[i] = packet(i).template load<kWidth>(tensor.data, kWidth);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) add(packet(i), words[i]);
  }
  for_each_packet<kSize>(chunk, done, aligned, [&](const GpuPacket<kSize>& packet) {
    add(packet, packet.template load<kWidth>(tensor.data, kWidth));
  });
  return finish_chunk(tally, tensor, chunk);
}

// Bound by memory. A block takes one chunk.
__global__ void __launch_bounds__(kChunkThreads, kBlocksPerMultiprocessor) scan_kernel(Scan scan) {
  const Chunk chunk = scan.table.chunks[blockIdx.x];
  const sw_binding tensor = scan.tensors[chunk.item];
  await_previous_kernel();
  Statistics partial{};
  if (tensor.data != nullptr) {
    partial = visit_float(DType{tensor.dtype},
                          [&]<class Stored>(Stored) { return scan_chunk<Stored>(tensor, chunk); });
  }
  hand_in(scan.table, chunk, partial,
          [&](const Statistics& total) { scan.statistics[chunk.item] = total; });
}

}  // namespace

Task plan_scan_on_cuda(const Scan& scan) {
  return launcher(scan_kernel, scan.table.count, kChunkThreads, scan);
}

}  // namespace stepwell::numerics
