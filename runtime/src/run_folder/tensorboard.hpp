#pragma once

#include <stepwell/stepwell.hpp>

#include "run_folder/appender.hpp"

namespace stepwell::detail {

// A new TensorBoard event file, of scalars.
class EventFile {
 public:
  // TensorBoard forgets what earlier files say of steps from `first_step` on.
  EventFile(const std::filesystem::path& folder, int64_t first_step);
  void append(int64_t step, const std::vector<std::pair<std::string_view, double>>& scalars);
  void flush() { file_.flush(); }

 private:
  template <class Fill>
  void write_event(int64_t step, const Fill& fill);

  Appender file_;
};

}  // namespace stepwell::detail
