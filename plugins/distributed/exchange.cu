#include <stepwell/plugin/cuda.cuh>

#include "agreement.hpp"

namespace stepwell::distributed {
namespace {

constexpr int kThreads = 256;
constexpr auto kRelaxed = atomics::memory_order_relaxed;

// Both are one block, and bound by latency.
template <class Job>
__global__ void __launch_bounds__(kThreads) post_kernel(Job job, Letters letters, Pulse* pulse) {
  await_previous_kernel();
  if (threadIdx.x == 0) SystemAtomic<uint32_t>(pulse->waiting).store(1, kRelaxed);
  job.post(BlockTeam<kThreads>{}, letters);
}

template <class Job>
__global__ void __launch_bounds__(kThreads)
    read_kernel(Job job, Letters letters, Pulse* pulse, Reporter reporter, int32_t lost_text) {
  await_previous_kernel();
  bool lost = false;
  if (threadIdx.x == 0) {
    const Pulse seen{0, SystemAtomic<uint32_t>(pulse->beats).load(kRelaxed),
                     SystemAtomic<uint32_t>(pulse->lost).load(kRelaxed)};
    SystemAtomic<uint32_t>(pulse->waiting).store(0, kRelaxed);
    SystemAtomic<uint32_t>(pulse->beats).store(seen.beats + 1, kRelaxed);
    lost = seen.lost != 0;
    if (lost) reporter.report(message(SW_RECORD_DAMAGE, lost_text));
  }
  if (!__syncthreads_or(lost)) job.read(BlockTeam<kThreads>{}, letters);
}

}  // namespace

template <class Job>
Task plan_exchange_on_cuda(const Context& context, const Job& job, const Letters& letters,
                           const Task& gather, Pulse* pulse) {
  return in_turn({launcher(post_kernel<Job>, 1, kThreads, job, letters, pulse), gather,
                  launcher(read_kernel<Job>, 1, kThreads, job, letters, pulse, context.reporter(),
                           context.label("another rank was lost"))});
}

template Task plan_exchange_on_cuda(const Context&, const Sum&, const Letters&, const Task&,
                                    Pulse*);
template Task plan_exchange_on_cuda(const Context&, const Ledger&, const Letters&, const Task&,
                                    Pulse*);
template Task plan_exchange_on_cuda(const Context&, const Verdict&, const Letters&, const Task&,
                                    Pulse*);

}  // namespace stepwell::distributed
