#pragma once

#include "device/backend.hpp"

namespace stepwell::detail {

// The counters and flags in device memory, and the arena of state that a halted step rolls back.
class RunState {
 public:
  explicit RunState(Backend& backend);

  sw_step* on_device() const { return static_cast<sw_step*>(step_.get()); }
  sw_step read() const { return backend_.read(on_device()); }

  void* stage(size_t bytes);
  // Where the last good value of some staged memory is.
  void* last_good(void* staged) const;
  // Makes what is staged now the last good state, at these counts, with no halt.
  void restart(int64_t steps, int64_t updates);
  void commit();
  void roll_back();

 private:
  static constexpr int32_t kWords = 8192;

  uint64_t* staged() const { return static_cast<uint64_t*>(arena_.get()); }
  uint64_t* committed() const { return staged() + kWords; }

  Backend& backend_;
  Owned step_, arena_;
  int32_t used_ = 0;
};

}  // namespace stepwell::detail
