#include "job.hpp"

#include <fmt/format.h>

#include "data/decimals.hpp"
#include "graphsage.hpp"
#include "mlp.hpp"
#include "terminal.hpp"

namespace app {
namespace {

// What the app's sections imply for the hooks.
const sw::Config& with_hook_defaults(sw::Config& config, const sw::Section& data,
                                     const sw::Section& model, const sw::Section& train) {
  config.set_default("*", "schedule.steps", train["steps"].string());
  constexpr int64_t kRecordsInARun = 256;
  config.set_default("check_numerics", "record_every",
                     std::to_string(sw::ceil_div(train["steps"].integer(), kRecordsInARun)));
  if (data["graph"].present()) {
    config.set_default("gather", "dtype", model["dtype"].string());
  } else {
    config.set_default("gather", "scale", data["scale"].string());
  }
  if (data["train.weights"].present()) config.set_default("sampler", "mode", "weighted");
  return config;
}

std::unique_ptr<Model> make_model(sw::Runtime& runtime, const sw::Section& data,
                                  const sw::Section& model, int64_t whole_batch) {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* started = std::getenv(variable);
    const int64_t processes = parse_integer(started ? started : "").value_or(1);
    sw::require(runtime.ranks() > 1 || processes <= 1, variable,
                " says that there are several ranks, but each would train alone; list {type: "
                "data_parallel} under 'hooks', and start them with the mpirun that Stepwell was "
                "built with");
  }
  sw::require(whole_batch >= runtime.ranks(), "train.batch_size is less than the ", runtime.ranks(),
              " ranks");
  const int64_t batch_size = sw::share_of(whole_batch, runtime.rank(), runtime.ranks());
  if (runtime.rank() > 0) keep_quiet();
  const bool is_sage = model["type"].string() == "graphsage";
  sw::require(is_sage == data["graph"].present(),
              "data.graph and model.type: graphsage go together");
  if (!is_sage) return std::make_unique<Mlp>(runtime, model, read_dataset(data), batch_size);
  for (const char* key : {"train.file", "train.features", "train.labels", "train.weights",
                          "test.file", "test.features", "test.labels", "ignore_columns"})
    sw::require(!data[key].present(), "data.", key, " does not go with data.graph");
  for (const char* key : {"holdout", "standardize"})
    sw::require(data[key].number() == 0, "data.", key, " does not go with data.graph");
  return std::make_unique<GraphSage>(runtime, model, data, read_graph(data), batch_size);
}

}  // namespace

Job::Job(sw::Config config)
    : data_options(config.section("data", kDataOptions)),
      model_options(config.section("model", kModelOptions)),
      train_options(config.section("train", kTrainOptions)),
      runtime(with_hook_defaults(config, data_options, model_options, train_options)),
      model(
          make_model(runtime, data_options, model_options, train_options["batch_size"].integer())) {
  sw::require(model->can_test() || train_options["eval_every"].integer() == 0,
              "train.eval_every needs data.test or data.holdout");
  runtime.prepare();
  model->plan();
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
