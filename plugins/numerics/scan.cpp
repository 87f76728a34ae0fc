#include "scan.hpp"

#include <stepwell/plugin/cpu.hpp>
#include <stepwell/plugin/plugin.hpp>

namespace stepwell::numerics {
namespace {

constexpr ChunkSizes kScanChunkSizes{8192, 65536};

Statistics scan_chunk(const sw_binding& tensor, const Chunk& chunk) {
  if (tensor.data == nullptr) return {};
  return visit_float(DType{tensor.dtype}, [&]<class Stored>(Stored) {
    LaneTally<RealFor<Stored>> tally;
    vectorized([&] {
      LaneTally<RealFor<Stored>> local;  // The values cannot alias it, so it stays in registers.
      const auto add = [&](const auto& packet) {
        const auto loaded = packet.template load<sizeof(Stored)>(tensor.data, sizeof(Stored));
        local.add(static_cast<const Stored*>(loaded.data), packet.size());
      };
      for_each_cpu_packet(chunk, for_each_whole_cpu_packet<SW_BLOCK>(chunk, add), add);
      tally = local;
    });
    return tally.finish(tensor, chunk);
  });
}

}  // namespace

Task plan_scan(const Context& context, const std::vector<ChunkItem>& items,
               const sw_binding* tensors, Statistics* statistics) {
  auto chunks = make_chunks(context, items, kScanChunkSizes);
  // Backwards, so that the update finds its first gradients still in the L2 cache.
  if (context.on_cuda()) chunks = reversed(std::move(chunks));
  const Scan scan{tensors, statistics, {context, chunks}};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_scan_on_cuda(scan);
  }
  return [=](Stream) {
    scan.table.reduce_on_cpu(
        context, [&](const Chunk& chunk) { return scan_chunk(scan.tensors[chunk.item], chunk); },
        [&](int32_t item, const Statistics& total) { scan.statistics[item] = total; });
  };
}

}  // namespace stepwell::numerics
