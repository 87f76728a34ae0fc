#include <stepwell/plugin/tally.cuh>

#include "scan.hpp"

namespace stepwell::numerics {
namespace {

constexpr int kLoadsInFlight = 4;

// A thread adds the same elements in the same order whatever the alignment, so a view gives the
// same bits as a copy of it.
template <class Stored, class Add>
__device__ void read_chunk(const Stored* data, const Chunk& chunk, const Add& add) {
  if constexpr (kIsComplex<Stored>) {
#pragma unroll kLoadsInFlight
    for (int i = threadIdx.x; i < chunk.count; i += kChunkThreads) add(data[chunk.begin + i]);
  } else {
    constexpr int kWidth = sizeof(Stored);
    constexpr int kSize = lesser(kVectorBytes / kWidth, 8);
    constexpr int kRound = kChunkThreads * kSize;
    int done = 0;
    const auto read_full_rounds = [&](auto aligned) {
#pragma unroll 1
      for (; done + kLoadsInFlight * kRound <= chunk.count; done += kLoadsInFlight * kRound) {
        const Stored* own = data + chunk.begin + done + threadIdx.x * kSize;
        Words<kSize, kWidth> words[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i)
          words[i] = load_full<kSize, aligned.value>(own + i * kRound);
#pragma unroll
        for (int i = 0; i < kLoadsInFlight * kSize; ++i)
          add(words[i / kSize].template get<Stored>(i % kSize));
      }
    };
    are_vector_aligned(data) ? read_full_rounds(std::true_type{})
                             : read_full_rounds(std::false_type{});
    for_each_packet<kSize>(chunk, done, [&](const GpuPacket<kSize>& packet) {
      const auto words = packet.template load<kWidth>(data, kWidth);
      for_each(packet, [&](int i) {
        if (packet.holds(i)) add(words.template get<Stored>(i));
      });
    });
  }
}

// Bound by memory. A block takes one chunk. The usual scan has no registers to spare for the rarer
// dtypes or for a narrow range, so they have a kernel of their own.
template <bool kOnlyFloats>
__global__ void __launch_bounds__(kChunkThreads, kOnlyFloats ? 4 : 3)
    scan_kernel(const __grid_constant__ Scan scan) {
  const Chunk chunk = scan.table[blockIdx.x];
  const sw_binding tensor = scan.tensor(chunk.item);
  await_previous_kernel();
  const int64_t step = scan.current_step();

  const auto scan_chunk = [&]<class Stored>(Stored) {
    using Real = TalliedAs<Stored>;
    const auto* data = static_cast<const Stored*>(tensor.data);
    const bool narrows = !kOnlyFloats && scan.range.is_set();
    auto tally = Tally<Real>::empty();
    int32_t overflows = 0, underflows = 0;
    read_chunk(data, chunk, [&](Stored stored) {
      const auto value = convert<Real>(stored);
      tally.add(value);
      if (!narrows) return;
      overflows += scan.range.overflows(value);
      underflows += scan.range.underflows(value);
    });
    Brief brief = make_brief(scan.table, chunk, tally, ValuesOf<Stored, Real>{data});
    if (narrows) {
      overflows = BlockTeam<kChunkThreads>::merge(overflows);
      underflows = BlockTeam<kChunkThreads>::merge(underflows);
      if (threadIdx.x == 0) {
        scan.table.partials[blockIdx.x].overflows = overflows;
        scan.table.partials[blockIdx.x].underflows = underflows;
        __threadfence();
      }
      __syncthreads();
      brief.count |= Brief::kIrregular;
    }
    return brief;
  };

  Brief partial = Brief::empty();
  if (tensor.data != nullptr && scan.is_read(chunk.item)) {
    if constexpr (kOnlyFloats) {
      partial = visit_float(DType{tensor.dtype}, scan_chunk);
    } else {
      partial = visit_numeric(DType{tensor.dtype}, scan_chunk);
    }
  }
  hand_in_brief(scan.table, chunk, partial,
                [&](const Statistics& total) { scan.finish(chunk.item, tensor, step, total); });
}

}  // namespace

Task plan_scan_on_cuda(const Scan& scan, bool only_floats) {
  return launcher(only_floats ? scan_kernel<true> : scan_kernel<false>, scan.table.count,
                  kChunkThreads, scan);
}

}  // namespace stepwell::numerics
