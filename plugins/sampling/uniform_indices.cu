#include <stepwell/plugin/cuda.cuh>

#include "uniform_indices.hpp"

namespace stepwell::sampling {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    uniform_kernel(UniformIndices job, DeviceRandom random) {
  await_previous_kernel();
  if (job.step->halted) return;
  const Generator generator = random.begin_call();
  if (global_thread() < job.count) job.draw(global_thread(), generator);
}

}  // namespace

Task plan_on_cuda(const Context& context, const UniformIndices& job) {
  return launcher(uniform_kernel, ceil_div(job.count, kThreads), kThreads, job,
                  DeviceRandom(context));
}

}  // namespace stepwell::sampling
