#include <unistd.h>

#include <chrono>
#include <numeric>

#include "trial.hpp"

namespace bench {
namespace {

constexpr double kLossScale = 1024;

std::string hooks_for(const Trial& trial) {
  const std::string type = trial.work.value("optimizer", "adamw");
  const std::string optimizer =
      sw::concat("{type: ", type, ", lr: 1e-4, state: ", trial.work.value("state", "full"),
                 type == "sgd" ? ", momentum: 0.9" : "",
                 trial["stochastic"] != 0 ? ", stochastic_rounding: true" : "", "}");
  if (trial["unguarded"] != 0) return "hooks: [{type: guard, scan: false}, " + optimizer + "]";
  return sw::concat("hooks: [check_numerics, {type: loss_scale, dynamic: false, scale: ",
                    kLossScale, "}, {type: clip_grad_norm, max_norm: 1}, ", optimizer, "]");
}

// The scan reads a gradient. The update reads it again, and reads and writes the rest.
double bytes_of_step(const Trial& trial, sw::Runtime& runtime, const Sizes& sizes) {
  const std::string type = trial.work.value("optimizer", "adamw");
  const std::string state = trial.work.value("state", "full");
  const std::map<std::string, double> kMoments = {{"adam", 2}, {"adamw", 2},   {"lamb", 2},
                                                  {"sgd", 1},  {"adagrad", 1}, {"rmsprop", 1},
                                                  {"lion", 1}};
  if (!kMoments.contains(type)) return NAN;
  const double width = sw::width_of(trial.dtype());
  const double master =
      runtime.has_tensor("p0/master") ? sw::width_of(runtime.tensor("p0/master").dtype()) : 0;
  const double moments = kMoments.at(type) * (state == "full"   ? 4
                                              : state == "bf16" ? 2
                                                                : 1 + 2.0 / int{SW_BLOCK});
  const double passes = type == "lamb" ? 3 : 2;  // It measures first.
  return static_cast<double>(std::reduce(sizes.begin(), sizes.end())) *
         (width * (passes - static_cast<double>(trial["unguarded"])) +
          passes * (width + master + moments));
}

Timing time_step(const Trial& trial) {
  sw::Runtime runtime(trial.configure(hooks_for(trial)));
  const RandomFill fill(runtime, trial.dtype(), RandomFill::Kind::normal);
  const Sizes sizes = trial.work.at("sizes");
  double squares = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    runtime.add_parameter(sw::concat("p", i), fill.make({sizes[i]}, trial["offset"]),
                          fill.make({sizes[i]}, trial["offset"]));
    squares += fill.sum_of_squares(sizes[i]);
  }
  runtime.prepare();

  runtime.end_step();
  const sw::Status status = runtime.synchronize();
  const double norm = std::sqrt(squares) / kLossScale;
  if (trial["unguarded"] == 0)
    expect_near(status.grad_norm, norm, 1e-5 * norm, "the gradient norm");
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double weights = std::sqrt(fill.sum_of_squares(sizes[i]));
    expect_near(runtime.statistics(sw::concat("p", i)).norm(), weights, 1e-2 * (weights + 1),
                "a weight's norm");
  }

  const Timing timing = trial.time_both(
      runtime, [&](sw::Stream stream) { runtime.end_step(stream); },
      bytes_of_step(trial, runtime, sizes));
  const sw::Status last = runtime.synchronize();
  expect_near(static_cast<double>(last.steps - last.updates), 0, 0, "the number of skipped steps");
  return timing;
}

// Parameters of one size, for timing the host.
struct Many {
  explicit Many(const Trial& trial) : runtime(trial.configure(hooks_for(trial))) {
    const int64_t size = trial["size"];
    const RandomFill fill(runtime, sw::DType::f32, RandomFill::Kind::normal);
    const sw::Tensor all = fill.make({2 * trial["tensors"], size});
    for (int64_t i = 0; i < all.size(0); i += 2) {
      gradients.push_back({sw::concat("p", i), all.rows(i + 1, i + 2)});
      runtime.add_parameter(gradients.back().parameter, all.rows(i, i + 1), all.rows(i + 1, i + 2));
    }
  }

  // The median time of `call` alone, with the device idle at its start.
  double time_on_host(int samples, const std::function<void()>& call) {
    std::vector<double> times(samples);
    for (double& time : times) {
      runtime.synchronize();
      const auto start = std::chrono::steady_clock::now();
      call();
      time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
                 .count();
    }
    std::ranges::sort(times);
    return times[samples / 2];
  }

  sw::Runtime runtime;
  const sw::Stream stream = runtime.create_stream();
  std::vector<sw::MovedGradient> gradients;
};

Timing time_prepare(const Trial& trial) {
  Many many(trial);
  const double time = many.time_on_host(1, [&] { many.runtime.prepare(); });
  many.runtime.end_step();
  expect_near(static_cast<double>(many.runtime.synchronize().updates), 1, 0, "the update count");
  return {time};
}

Timing time_enqueue(const Trial& trial) {
  constexpr int kSteps = 101;
  Many many(trial);
  many.runtime.prepare();
  const bool moves = trial.work.at("op") == "move-gradients";
  const double time = many.time_on_host(kSteps, [&] {
    many.runtime.begin_step(many.stream);
    if (moves) many.runtime.set_gradients(many.gradients, many.stream);
    many.runtime.end_step(many.stream);
    many.runtime.poll();
  });
  expect_near(static_cast<double>(many.runtime.synchronize().updates), kSteps, 0,
              "the update count");
  return {time};
}

// The file is in the folder for temporary files, and is read back from the page cache.
Timing time_checkpoint(const Trial& trial) {
  Many many(trial);
  many.runtime.prepare();
  many.runtime.end_step();
  const auto file = std::filesystem::temp_directory_path() /
                    sw::concat("stepwell-bench-", getpid(), ".safetensors");
  const std::shared_ptr<void> removes(nullptr, [&](void*) { std::remove(file.c_str()); });
  many.runtime.save(file);
  many.runtime.end_step();
  many.runtime.load(file);
  expect_near(static_cast<double>(many.runtime.synchronize().steps), 1, 0, "the loaded step count");
  const bool saves = trial.work.at("op") == "save";
  return {many.time_on_host(
              3, [&] { saves ? many.runtime.save(file) : void(many.runtime.load(file)); }),
          NAN, static_cast<double>(std::filesystem::file_size(file))};
}

}  // namespace

void add_optimizer_ops(TimedByOp& ops) {
  ops.insert({{"step", time_step},
              {"prepare", time_prepare},
              {"enqueue", time_enqueue},
              {"move-gradients", time_enqueue},
              {"save", time_checkpoint},
              {"load", time_checkpoint}});
}

}  // namespace bench
