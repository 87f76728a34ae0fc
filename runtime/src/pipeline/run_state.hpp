#pragma once

#include "device/backend.hpp"

namespace stepwell::detail {

// The counters and flags in device memory, and the arena of state that a halted step rolls back.
class RunState {
 public:
  RunState(Backend& backend, int32_t rank);

  sw_step* on_device() const { return static_cast<sw_step*>(step_.get()); }
  sw_step read() const { return backend_.read(on_device()); }

  void* stage(size_t bytes);
  // Where the last good value of some staged memory is.
  void* last_good(void* staged) const;
  // Makes what is staged now the last good state, at these counts, with no halt.
  void restart(int64_t steps, int64_t updates);
  void commit();
  void roll_back();
  int32_t generation() const { return generation_; }
  void next_generation() { backend_.write(&on_device()->generation, ++generation_); }

 private:
  static constexpr int32_t kWords = 8192;

  uint64_t* staged() const { return static_cast<uint64_t*>(arena_.get()); }
  uint64_t* committed() const { return staged() + kWords; }

  Backend& backend_;
  Owned step_, arena_;
  int32_t rank_, generation_ = 0, used_ = 0;
};

}  // namespace stepwell::detail
