#pragma once

#include <stepwell/stepwell.hpp>

#include "run_folder/appender.hpp"

namespace stepwell::detail {

// A new TensorBoard event file, with each step's metrics as scalars.
class EventFile {
 public:
  // TensorBoard forgets what earlier files say of steps from `first_step` on.
  EventFile(const std::filesystem::path& folder, int64_t first_step);
  void append(const StepRecord& record);
  void flush() { file_.flush(); }

 private:
  template <class Fill>
  void write_event(int64_t step, const Fill& fill);

  Appender file_;
};

}  // namespace stepwell::detail
