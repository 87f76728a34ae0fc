#include "job.hpp"

#include <fmt/format.h>

#include "terminal.hpp"

namespace app {
namespace {

// What the app's sections imply for the hooks.
const sw::Config& with_hook_defaults(sw::Config& config, const sw::Section& data,
                                     const sw::Section& train) {
  config.set_default("*", "schedule.steps", train["steps"].string());
  constexpr int64_t kRecordsInARun = 256;
  config.set_default("check_numerics", "record_every",
                     std::to_string(sw::ceil_div(train["steps"].integer(), kRecordsInARun)));
  config.set_default("gather", "scale", data["scale"].string());
  if (data["train.weights"].present()) config.set_default("sampler", "mode", "weighted");
  return config;
}

}  // namespace

Job::Job(sw::Config config)
    : data_options(config.section("data", kDataOptions)),
      model_options(config.section("model", kModelOptions)),
      train_options(config.section("train", kTrainOptions)),
      runtime(with_hook_defaults(config, data_options, train_options)),
      data(read_dataset(data_options)),
      model(runtime, model_options, data, train_options["batch_size"].integer()) {
  runtime.prepare();
  model.plan();
}

void Job::load_initial_weights() {
  if (!model_options["init"].present()) return;
  const std::string file = model_options["init"].string();
  const sw::UnmatchedNames unmatched = runtime.load_weights(file);
  if (!unmatched.only_in_model.empty()) {
    warn(fmt::format("not in {}, so left random: {}", file,
                     fmt::join(unmatched.only_in_model, ", ")));
  }
  if (!unmatched.only_in_file.empty()) {
    warn(fmt::format("in {}, but not in the model: {}", file,
                     fmt::join(unmatched.only_in_file, ", ")));
  }
}

}  // namespace app
