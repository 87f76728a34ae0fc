#include <stepwell/plugin/cuda.cuh>

#include "guard.hpp"

namespace stepwell::numerics {
namespace {

// Bound by latency: one block, and no more warps than a long list of tensors needs.
template <class Job, int kThreads>
__global__ void __launch_bounds__(kThreads, 1) team_kernel(Job job, bool starts_next) {
  using Team = std::conditional_t<kThreads == kWarp, WarpTeam, BlockTeam<kThreads>>;
  if (starts_next) start_next_kernel();
  job.run(Team{}, [] { await_previous_kernel(); });
}

template <class Job>
Task launch_team(const Job& job, int32_t tensors, bool starts_next) {
  constexpr int kManyThreads = 512;
  if (tensors <= kWarp) return launcher(team_kernel<Job, kWarp>, 1, kWarp, job, starts_next);
  return launcher(team_kernel<Job, kManyThreads>, 1, kManyThreads, job, starts_next);
}

}  // namespace

// An update takes longer to work out its constants than the guard to decide, so it starts beside
// the scan, if there is one.
Task plan_on_cuda(const Decision& decision) {
  return launch_team(decision, decision.watch_count, decision.watch_count > 0);
}
Task plan_on_cuda(const Commit& commit) { return launch_team(commit, commit.weight_count, false); }

}  // namespace stepwell::numerics
