#include <stepwell/plugin/cuda.cuh>

#include "guard.hpp"

namespace stepwell::numerics {
namespace {

// Bound by latency: one block, and no more warps than a long list of tensors needs.
template <class Job, int kThreads>
__global__ void __launch_bounds__(kThreads, 1) team_kernel(Job job) {
  using Team = std::conditional_t<kThreads == kWarp, WarpTeam, BlockTeam<kThreads>>;
  job.run(Team{}, [] { await_previous_kernel(); });
}

template <class Job>
Task launch_team(const Job& job, int32_t tensors) {
  constexpr int kManyThreads = 512;
  if (tensors <= kWarp) return launcher(team_kernel<Job, kWarp>, 1, kWarp, job);
  return launcher(team_kernel<Job, kManyThreads>, 1, kManyThreads, job);
}

}  // namespace

Task plan_on_cuda(const Decision& decision) { return launch_team(decision, decision.watch_count); }
Task plan_on_cuda(const Commit& commit) { return launch_team(commit, commit.weight_count); }

}  // namespace stepwell::numerics
