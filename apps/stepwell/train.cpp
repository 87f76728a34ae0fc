#include <fmt/chrono.h>

#include <csignal>
#include <stepwell/run_folder.hpp>

#include "commands.hpp"
#include "job.hpp"
#include "steps.hpp"
#include "terminal.hpp"

namespace app {
namespace {

using sw::RunFolder;
using Clock = std::chrono::steady_clock;

volatile std::sig_atomic_t stop_requested = 0;

// A second signal of the same kind ends the process at once.
void stop_on_signals() {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int received) {
      stop_requested = 1;
      std::signal(received, SIG_DFL);
    });
  }
}

std::filesystem::path new_folder_for(const std::filesystem::path& config_file) {
  const std::string stem = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", config_file.stem().string(),
                                       fmt::localtime(std::time(nullptr)));
  std::filesystem::create_directories("runs");
  std::filesystem::path path = stem;
  for (int attempt = 2; !std::filesystem::create_directory(path); ++attempt)
    path = fmt::format("{}-{}", stem, attempt);
  return path;
}

std::filesystem::path folder_for(const TrainRequest& request) {
  if (!request.output.empty()) return request.output;
  if (!request.resume || !request.from.empty()) return new_folder_for(request.config_file);
  auto beside = std::filesystem::absolute(request.config_file).parent_path();
  sw::require(RunFolder::holds_run(beside),
              "--resume needs the run's folder: give --output, or the run's config.yaml");
  return beside;
}

// Returns the number of steps that are already done.
int64_t restore(Job& job, RunFolder& folder, const TrainRequest& request) {
  const auto state = request.from.empty() ? folder.newest_state() : request.from;
  if (state) job.model->encoding().require_same_as(*state);
  folder.set_metadata(job.model->encoding().to_metadata());
  state ? void(job.runtime.load(*state)) : job.load_initial_weights();
  const int64_t done = job.runtime.synchronize().steps;
  if (state) say(fmt::format("resuming from {} after step {}", state->string(), done));
  if (!state && request.resume)
    say("there is no checkpoint yet, so the run starts at its first step");
  if (!request.from.empty()) folder.save_checkpoint();
  folder.begin();
  return done;
}

double loss_of(const sw::StepRecord& record) {
  return std::ranges::find(record.metrics, "loss", [](const auto& metric) { return metric.first; })
      ->second;
}

// The first multiple of `period` after `step`. A period of 0 has none.
int64_t next_due(int64_t step, int64_t period) {
  return period > 0 ? step + std::min(period - step % period, INT64_MAX - step) : INT64_MAX;
}

double test_now(Job& job, RunFolder& folder, int64_t step) {
  const double accuracy = job.model->test_accuracy();
  say(fmt::format("step {}: test accuracy {:.4f}", step, accuracy));
  folder.append_test(step, {{"test_accuracy", accuracy}});
  return accuracy;
}

struct Results {
  double us_per_step;              // Without the tests and checkpoints.
  std::optional<double> accuracy;  // If a test was due after the last step.
};

Results run_steps(Job& job, RunFolder& folder, int64_t done) {
  constexpr int64_t kMostQueued = 1000;  // A signal has to wait for them.
  sw::Runtime& runtime = job.runtime;
  const int64_t last = job.train_options["steps"].integer();
  const int64_t save_every = job.train_options["checkpoint_every"].integer();
  const int64_t test_every = job.train_options["eval_every"].integer();
  const sw::Stream stream = runtime.create_stream();
  const Steps steps(
      runtime, [&](sw::Stream on) { job.step(on); }, job.train_options["graph"].flag());
  runtime.on_step([&folder, progress = Progress(done, last)](const sw::StepRecord& record) mutable {
    folder.append(record);
    progress.show(record.step, loss_of(record));
  });

  std::chrono::duration<double, std::micro> spent{};
  std::optional<double> accuracy;
  for (int64_t step = done; step < last;) {
    const int64_t save_at = std::min(last, next_due(step, save_every));
    const int64_t test_at = next_due(step, test_every);
    const int64_t pause_at = std::min({save_at, test_at, step + kMostQueued});
    const Clock::time_point start = Clock::now();
    bool stopping = false;
    while (step < pause_at && !stopping) {
      step += steps.enqueue(pause_at - step, stream);
      runtime.poll();
      stopping = runtime.agree(stop_requested != 0) && step < last;
    }
    runtime.synchronize(stream);
    spent += Clock::now() - start;

    accuracy.reset();
    if (step == test_at && runtime.rank() == 0) accuracy = test_now(job, folder, step);
    if (step == save_at || stopping) folder.save_checkpoint();
    if (stopping)
      sw::fail("stopped and saved after step ", step, "; go on with --resume --output ",
               folder.path().string());
  }
  return {spent.count() / static_cast<double>(std::max<int64_t>(last - done, 1)), accuracy};
}

void keep_evidence(Job& job, RunFolder& folder) {
  std::vector<int64_t> rows;
  if (job.runtime.has_tensor("batch.indices")) {
    const sw::Tensor indices = job.runtime.tensor("batch.indices");
    rows.resize(indices.count());
    job.runtime.download(rows.data(), indices);
    for (int64_t& row : rows) row = job.model->row_in_file(row);
    say(fmt::format("the batch had the training rows {}", fmt::join(rows, " ")));
  }
  try {
    folder.save_fault(rows);
    job.runtime.from_first_rank("");  // The launcher ends every rank once one has failed.
    say(fmt::format(
        "the last steps' statistics are in {}; {}", (folder.path() / "fault.json").string(),
        job.runtime.fault()->damaged ? "--resume starts from the last checkpoint"
                                     : "--resume runs the step again, from fault.safetensors"));
  } catch (const sw::Error& error) {
    warn(error.what());  // The fault that is on its way up matters more.
  }
}

void summarise(Job& job, RunFolder& folder, Results results) {
  if (const int64_t dropped = job.runtime.synchronize().dropped_records; dropped > 0) {
    warn(fmt::format("{} records were lost to a full ring; raise 'ring_records'", dropped));
  }
  auto& [us_per_step, accuracy] = results;
  if (!accuracy && job.runtime.rank() == 0 && job.model->can_test()) {
    accuracy = job.model->test_accuracy();
    say(fmt::format("test accuracy {:.4f}", *accuracy));
  }
  folder.write_summary({{"test_accuracy", accuracy.value_or(NAN)}, {"us_per_step", us_per_step}});
  say(fmt::format("{:.1f} us a step; the run is in {}", us_per_step, folder.path().string()));
}

}  // namespace

void train(const sw::Config& config, const TrainRequest& request) {
  Job job(config);
  say("device: " + job.runtime.device_description());
  RunFolder folder(job.runtime, job.runtime.rank() == 0 ? folder_for(request) : "", request.resume);
  stop_on_signals();
  const int64_t done = restore(job, folder, request);
  try {
    summarise(job, folder, run_steps(job, folder, done));
  } catch (const sw::Error& error) {
    if (error.kind() == sw::Error::Kind::fault) keep_evidence(job, folder);
    throw;
  }
}

}  // namespace app
