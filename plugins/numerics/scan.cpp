#include "scan.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::numerics {
namespace {

// Reading is so quick that a block's start and finish count for more than an even end does.
constexpr ChunkSizes kScanChunks{2048, 131072, 4};

template <class Stored>
Statistics scan_chunk(const Stored* data, const Chunk& chunk, NarrowRange range) {
  using Real = TalliedAs<Stored>;
  Statistics found{};
  vectorized([&] {
    LaneTally<Real> tally;
    const auto add = [&](const auto& packet) {
      tally.add(static_cast<const Stored*>(packet.template load<0>(data, sizeof(Stored)).data),
                packet.size());
    };
    for_each_cpu_packet(chunk, for_each_whole_cpu_packet<SW_BLOCK>(chunk, add), add);
    found = tally.finish(ValuesOf<Stored, Real>{data}, chunk);
    // The chunk is still in the cache.
    for (int64_t i = chunk.begin; range.is_set() && i < chunk.begin + chunk.count; ++i) {
      found.overflows += range.overflows(convert<Real>(data[i])) ? 1 : 0;
      found.underflows += range.underflows(convert<Real>(data[i])) ? 1 : 0;
    }
  });
  return found;
}

void run_on_cpu(const Context& context, const Scan& scan) {
  const auto each = [&](const Chunk& chunk) {
    const sw_binding tensor = scan.tensor(chunk.item);
    if (tensor.data == nullptr || !scan.is_read(chunk.item)) return Statistics{};
    return visit_numeric(DType{tensor.dtype}, [&]<class Stored>(Stored) {
      return scan_chunk(static_cast<const Stored*>(tensor.data), chunk, scan.range);
    });
  };
  scan.table.reduce_on_cpu(context, each, [&](int32_t item, const Statistics& total) {
    scan.finish(item, scan.tensor(item), scan.current_step(), total);
  });
}

}  // namespace

Scan list_scan(const Context& context, const std::vector<ChunkItem>& items,
               const sw_binding* tensors) {
  auto chunks = make_chunks(context, items, kScanChunks);
  for (const ChunkItem& item : items) {  // An empty tensor has results too.
    const auto is_empty = [](const sw_slice& slice) { return slice.begin == slice.end; };
    if (!std::ranges::all_of(item.slices, is_empty)) continue;
    chunks.push_back({0, 0, item.item, static_cast<int32_t>(chunks.size()), 1});
  }
  // Backwards, so that an update finds its first gradients still in the L2 cache.
  if (context.on_cuda()) chunks = reversed(std::move(chunks));
  return {{context, chunks}, tensors};
}

Scan single_scan(const Context& context, const sw_binding& tensor, int64_t count) {
  return {{count, chunk_size(context, count, kScanChunks)}, nullptr, tensor};
}

Task plan_scan(const Context& context, const Scan& scan, [[maybe_unused]] bool only_floats) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_scan_on_cuda(scan, only_floats && !scan.range.is_set());
  }
  return [=](Stream) { run_on_cpu(context, scan); };
}

}  // namespace stepwell::numerics
