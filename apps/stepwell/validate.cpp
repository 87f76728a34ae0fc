#include <fmt/format.h>

#include "commands.hpp"
#include "job.hpp"
#include "terminal.hpp"

namespace app {

void validate(const sw::Config& config) {
  Job job(config);
  job.load_initial_weights();
  say(fmt::format("# Valid: {}, on {}", job.model->describe_data(),
                  job.runtime.device_description()));
  fmt::print("{}", job.runtime.resolved_config());
}

}  // namespace app
