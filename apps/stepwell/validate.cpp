#include <fmt/format.h>

#include "commands.hpp"
#include "job.hpp"
#include "terminal.hpp"

namespace app {

void validate(const sw::Config& config) {
  Job job(config);
  job.load_initial_weights();
  say(fmt::format("# Valid: {} training rows of {} features in {} classes, on {}",
                  job.data.train.rows(), job.data.train.width(), job.data.classes.size(),
                  job.runtime.device_description()));
  fmt::print("{}", job.runtime.resolved_config());
}

}  // namespace app
