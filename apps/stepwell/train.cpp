#include <fmt/format.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "job.hpp"
#include "run_folder.hpp"
#include "terminal.hpp"

namespace app {
namespace {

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

RunFolder open_folder(const TrainRequest& request) {
  if (!request.output.empty()) return {request.output, request.resume};
  if (!request.resume || !request.from.empty())
    return {RunFolder::fresh_path(request.config_file.stem()), false};
  const auto beside = std::filesystem::absolute(request.config_file).parent_path();
  sw::require(RunFolder::holds_run(beside),
              "--resume needs the run's folder: give --output, or the run's config.yaml");
  return {beside, true};
}

// Returns the number of steps that are already done.
int64_t restore(Job& job, RunFolder& folder, const TrainRequest& request) {
  const auto state = request.from.empty() ? folder.newest_state() : request.from;
  state ? void(job.runtime.load(*state)) : job.load_initial_weights();
  const int64_t done = job.runtime.synchronize().steps;
  if (state) say(fmt::format("resuming from {} after step {}", state->string(), done));
  if (!state && request.resume)
    say("there is no checkpoint yet, so the run starts at its first step");
  if (!request.from.empty()) folder.save_checkpoint(job.runtime);
  folder.begin(job.runtime.resolved_config(), done);
  return done;
}

double loss_of(const sw::StepRecord& record) {
  return std::ranges::find(record.metrics, "loss", [](const auto& metric) { return metric.first; })
      ->second;
}

// Returns the microseconds that a step took, without the checkpoints.
double run_steps(Job& job, RunFolder& folder, int64_t done) {
  sw::Runtime& runtime = job.runtime;
  const int64_t steps = job.train_options["steps"].integer();
  const int64_t every = job.train_options["checkpoint_every"].integer();
  const bool replay = job.train_options["graph"].flag();
  const sw::Stream stream = runtime.create_stream();
  const sw::Graph graph =
      replay ? runtime.capture([&](sw::Stream on) { job.step(on); }) : sw::Graph();

  runtime.on_step(
      [&folder, progress = Progress(done, steps)](const sw::StepRecord& record) mutable {
        folder.append(record);
        progress.show(record.step, loss_of(record));
      });
  std::chrono::duration<double, std::micro> spent{};
  Clock::time_point start = Clock::now();
  for (int64_t step = done + 1; step <= steps; ++step) {
    replay ? graph.launch(stream) : job.step(stream);
    runtime.poll();

    const bool stopping = stop_requested != 0 && step < steps;
    if (step == steps || stopping || (every > 0 && step % every == 0)) {
      runtime.synchronize(stream);
      spent += Clock::now() - start;
      folder.save_checkpoint(runtime);
      if (stopping)
        sw::fail("stopped and saved after step ", step, "; go on with --resume --output ",
                 folder.path().string());
      start = Clock::now();
    }
  }
  return spent.count() / static_cast<double>(std::max<int64_t>(steps - done, 1));
}

void keep_evidence(Job& job, RunFolder& folder) {
  try {
    folder.save_fault(job.runtime);
    say(fmt::format("the state from before the fault is in {}; --resume runs that step again",
                    folder.path().string()));
  } catch (const sw::Error& error) {
    // Damaged weights are not saved, and the fault that is on its way up says so.
    if (error.kind() != sw::Error::Kind::fault) warn(error.what());
  }
}

void summarise(Job& job, const RunFolder& folder, double us_per_step) {
  const sw::Status status = job.runtime.synchronize();
  if (status.dropped_records > 0) {
    warn(fmt::format("{} records were lost to a full ring; raise 'ring_records'",
                     status.dropped_records));
  }
  nlohmann::ordered_json summary = {{"format", 1},
                                    {"device", job.runtime.device().name()},
                                    {"steps", status.steps},
                                    {"updates", status.updates},
                                    {"us_per_step", us_per_step},
                                    {"test_accuracy", nullptr}};
  if (job.data.test) {
    const double accuracy = job.model.accuracy(*job.data.test, job.data.scale);
    summary["test_accuracy"] = accuracy;
    say(fmt::format("test accuracy {:.4f}", accuracy));
  }
  folder.write_summary(summary.dump(2));
  say(fmt::format("{:.1f} us a step; the run is in {}", us_per_step, folder.path().string()));
}

}  // namespace

void train(const sw::Config& config, const TrainRequest& request) {
  Job job(config);
  say("device: " + job.runtime.device_description());
  RunFolder folder = open_folder(request);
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
