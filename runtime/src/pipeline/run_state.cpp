#include "pipeline/run_state.hpp"

#include <stepwell/scalar.hpp>
#include <utility>

namespace stepwell::detail {

RunState::RunState(Backend& backend, int32_t rank)
    : backend_(backend),
      step_(backend.allocate(sizeof(sw_step))),
      arena_(backend.allocate(2 * sizeof(uint64_t) * kWords)),
      rank_(rank) {
  restart(0, 0);
}

void* RunState::stage(size_t bytes) {
  const size_t words = ceil_div(bytes, sizeof(uint64_t));
  require(used_ + words <= kWords, "staged state and named random sequences pass their limit of ",
          kWords * sizeof(uint64_t), " bytes");
  uint64_t* data = staged() + std::exchange(used_, used_ + static_cast<int32_t>(words));
  backend_.write(&on_device()->staged_words, used_);
  return data;
}

// Ops that run outside any step are never committed, so only a halted step looks back.
void* RunState::last_good(void* staged) const {
  return static_cast<uint64_t*>(staged) + (read().halted != 0 ? kWords : 0);
}

void RunState::restart(int64_t steps, int64_t updates) {
  commit();
  backend_.write(on_device(), sw_step{steps, updates, 1, INFINITY, 0, 0, 0, 0, rank_, rank_,
                                      generation_, used_, staged(), committed()});
}

void RunState::commit() { backend_.copy_now(committed(), staged(), used_ * sizeof(uint64_t)); }

void RunState::roll_back() {
  const sw_step step = read();
  if (step.halted != 0) backend_.copy_now(staged(), committed(), used_ * sizeof(uint64_t));
  restart(step.steps, step.updates);
}

}  // namespace stepwell::detail
