#include "terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <stepwell/stepwell.hpp>
#include <utility>

namespace app {
namespace {

constexpr auto kRedrawAfter = std::chrono::milliseconds(100);
constexpr int64_t kBarWidth = 20;
constexpr int64_t kPlainLines = 10;
constexpr std::string_view kClearLine = "\r\x1b[K";

bool bar_is_showing = false;
bool is_quiet = false;

void print_line(std::FILE* stream, std::string_view prefix, const std::string& line) {
  if (std::exchange(bar_is_showing, false)) fmt::print("{}", kClearLine);
  std::fflush(stdout);
  fmt::print(stream, "{}{}\n", prefix, stepwell::printable(line));
  std::fflush(stream);
}

std::string duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(seconds));
  return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                      : fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

void keep_quiet() { is_quiet = true; }
void say(const std::string& line) {
  if (!is_quiet) print_line(stdout, "", line);
}
void warn(const std::string& line) { print_line(stderr, "warning: ", line); }
void complain(const std::string& line) { print_line(stderr, "error: ", line); }

Progress::Progress(int64_t first_step, int64_t last_step)
    : first_(first_step), last_(last_step), on_terminal_(!is_quiet && isatty(STDOUT_FILENO) != 0) {}

void Progress::show(int64_t step, double loss) {
  loss_sum_ += loss;
  ++losses_;
  const Clock::time_point now = Clock::now();
  const bool due = on_terminal_ ? now - shown_ >= kRedrawAfter
                                : step % stepwell::ceil_div(last_, kPlainLines) == 0;
  if (!due && step != last_) return;
  shown_ = now;

  const double rate =
      static_cast<double>(step - first_) / std::chrono::duration<double>(now - start_).count();
  const std::string text =
      fmt::format("step {}/{}  loss {:.4f}  {:.0f} steps/s  {} left", step, last_,
                  std::exchange(loss_sum_, 0) / static_cast<double>(std::exchange(losses_, 0)),
                  rate, duration(static_cast<double>(last_ - step) / rate));
  if (!on_terminal_) return say(text);
  bar_is_showing = step != last_;
  fmt::print("{}[{:.<{}}] {}{}", kClearLine, std::string(kBarWidth * step / last_, '#'), kBarWidth,
             text, bar_is_showing ? "" : "\n");
  std::fflush(stdout);
}

}  // namespace app
