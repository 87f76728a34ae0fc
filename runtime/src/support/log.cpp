// The only file that uses glog.
#include "support/log.hpp"

#include <glog/logging.h>

#include <mutex>

namespace stepwell {
namespace {

using Sink = std::function<void(Severity, const std::string&)>;

std::mutex sink_mutex;

Sink& current_sink() {
  static Sink sink;
  return sink;
}

}  // namespace

void set_log_sink(Sink sink) {
  const std::scoped_lock lock(sink_mutex);
  current_sink() = std::move(sink);
}

void detail::log(Severity severity, const std::string& line) {
  const std::scoped_lock lock(sink_mutex);
  if (current_sink()) return current_sink()(severity, printable(line));
  LOG_IF(INFO, severity == Severity::info) << printable(line);
  LOG_IF(WARNING, severity == Severity::warning) << printable(line);
}

}  // namespace stepwell
