#include <stepwell/plugin/cuda.cuh>

#include "pack.hpp"

namespace stepwell::numerics {
namespace {

constexpr int kThreads = 256;

// Bound by its index arithmetic. Tensors with gaps are rare enough for that.
__global__ void __launch_bounds__(kThreads) pack_kernel(const __grid_constant__ Pack pack) {
  await_previous_kernel();
  if (global_thread() < pack.count) pack.move(global_thread());
}

}  // namespace

Task plan_on_cuda(const Pack& pack) {
  return launcher(pack_kernel, ceil_div(pack.count, kThreads), kThreads, pack);
}

}  // namespace stepwell::numerics
