// What the user sees while a command runs.
#pragma once

#include <chrono>
#include <string>

namespace app {

// One line each, with control characters escaped. They make room if a progress bar is showing.
void say(const std::string& line);
void warn(const std::string& line);
void complain(const std::string& line);
void keep_quiet();  // From now on, only warnings and errors are shown.

// A bar on a terminal; elsewhere, a plain line for each tenth of the run.
class Progress {
 public:
  Progress(int64_t first_step, int64_t last_step);
  void show(int64_t step, double loss);

 private:
  using Clock = std::chrono::steady_clock;

  const int64_t first_, last_;
  const bool on_terminal_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point shown_;
  double loss_sum_ = 0;
  int64_t losses_ = 0;
};

}  // namespace app
