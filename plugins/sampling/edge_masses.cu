#include <stepwell/plugin/cuda.cuh>

#include "edge_masses.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 256;

// A warp takes a node. The largest hub bounds it, which is fine for work that is done once.
__global__ void __launch_bounds__(kThreads) edge_masses_kernel(EdgeMasses job) {
  await_previous_kernel();
  const int64_t node = global_thread() / kWarp;
  if (node < job.graph.nodes) job.do_node(node, WarpTeam{});
}

}  // namespace

Task plan_on_cuda(const EdgeMasses& job) {
  return launcher(edge_masses_kernel, ceil_div(job.graph.nodes * kWarp, kThreads), kThreads, job);
}

}  // namespace stepwell::sampling
