#include <stepwell/plugin/cuda.cuh>

#include "sum_tree.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 256;
constexpr int kMostInOneBlock = 512;

// Bound by memory. A thread takes a node.
__global__ void __launch_bounds__(kThreads)
    refresh_level(const __grid_constant__ SumTree tree, int level) {
  await_previous_kernel();
  if (global_thread() < tree.sizes[level]) tree.refresh(level, global_thread());
}

// Bound by latency. A thread takes an entry. One block runs every phase; more take a launch each.
__global__ void __launch_bounds__(kMostInOneBlock)
    run_phases(const __grid_constant__ PreparedUpdate update, int first, int end) {
  await_previous_kernel();
  if (update.tree.reporter.step->halted) return;
#pragma unroll 1
  for (int phase = first; phase < end; ++phase) {
    if (global_thread() < update.count) update.run(phase, global_thread());
    __syncthreads();
  }
}

}  // namespace

Task plan_on_cuda(const SumTree& tree) {
  std::vector<Task> tasks;
  for (int level = 1; level <= tree.levels; ++level)
    tasks.push_back(
        launcher(refresh_level, ceil_div(tree.sizes[level], kThreads), kThreads, tree, level));
  return in_turn(tasks);
}

Task plan_on_cuda(const PreparedUpdate& update) {
  if (update.count <= kMostInOneBlock)
    return launcher(run_phases, 1, kMostInOneBlock, update, 0, update.phases());
  std::vector<Task> tasks;
  tasks.reserve(update.phases());
  for (int phase = 0; phase < update.phases(); ++phase)
    tasks.push_back(
        launcher(run_phases, ceil_div(update.count, kThreads), kThreads, update, phase, phase + 1));
  return in_turn(tasks);
}

}  // namespace stepwell::sampling
