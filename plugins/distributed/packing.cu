#include <stepwell/plugin/chunks.cuh>

#include "packing.hpp"

namespace stepwell::distributed {
namespace {

// Bound by memory. A block takes one run.
template <class Real>
__global__ void __launch_bounds__(kChunkThreads) packing_kernel(Packing packing) {
  constexpr int kPacket = 2 * kVectorBytes / sizeof(Real);
  const Run run = packing.runs[blockIdx.x];
  await_previous_kernel();
  if (global_thread() == 0 && packing.pulse != nullptr)
    SystemAtomic<uint32_t>(packing.pulse->waiting).store(1, atomics::memory_order_relaxed);
  void* tensor = packing.tensor(run);
  if (packing.is_idle(tensor)) return;
  bool nonfinite = false;
  for_each_packet<kPacket>({0, run.count, 0, 0, 1}, 0, [&](const auto& packet) {
    nonfinite |= packing.move<Real>(packet, tensor, run.wire);
  });
  if (nonfinite && packing.saw_nonfinite != nullptr) *packing.saw_nonfinite = 1;
}

}  // namespace

Task plan_on_cuda(const Packing& packing, int64_t runs) {
  return launcher(packing.dtype == DType::f64 ? packing_kernel<double> : packing_kernel<float>,
                  runs, kChunkThreads, packing);
}

}  // namespace stepwell::distributed
