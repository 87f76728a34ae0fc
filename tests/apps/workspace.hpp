// Runs the real program, in a folder with a small data set and a config for it.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {

struct Outcome {
  int status;  // Minus the signal's number, if one ended it.
  std::string output;
};

MATCHER_P2(Exits, status, text, "") {
  *result_listener << "status " << arg.status << ": " << arg.output;
  return arg.status == status && arg.output.contains(text);
}

// For `env`, before a program that starts MPI: Open MPI never frees much of what it allocates.
inline constexpr const char* kNoLeakCheck = "LSAN_OPTIONS=detect_leaks=0";

class Workspace : public Scratch {
 public:
  using Arguments = std::vector<std::string>;

  explicit Workspace(const std::string& device) {
    write_split("train", 600, 1);
    write_split("test", 2500, 2);
    write("configs/run.yaml", "device: " + device + R"(
hooks: [sampler, gather, check_numerics, {type: clip_grad_norm, max_norm: 1},
        {type: adamw, lr: 1e-2, schedule: cosine}]
data:
  train: {features: ../train_x.npy, labels: ../train_y.npy}
  test: {features: ../test_x.npy, labels: ../test_y.npy}
model: {hidden: [16], dtype: bf16}
train: {steps: 200, batch_size: 32, checkpoint_every: 50}
)");
  }

  pid_t start(Arguments arguments) const {
    arguments.insert(arguments.begin(), build_folder() / "bin" / program);
    arguments.insert_range(arguments.begin(), launcher);
    std::vector<char*> pointers;
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    pointers.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, path.c_str());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "output",
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t process = 0;
    const int error =
        posix_spawnp(&process, pointers[0], &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    sw::require(error == 0, "cannot start ", arguments[0]);
    return process;
  }

  Outcome wait(pid_t process) const {
    int status = 0;
    waitpid(process, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
            read_file(path / "output")};
  }

  Outcome run(const Arguments& arguments) const { return wait(start(arguments)); }

  static Arguments training(const std::string& output, Arguments more = {}) {
    more.insert(more.begin(), {"train", "configs/run.yaml", "--output", output});
    return more;
  }
  Outcome train(const std::string& output, const Arguments& more = {}) const {
    return run(training(output, more));
  }

  std::string read(const std::string& name) const { return read_file(path / name); }
  nlohmann::json summary(const std::string& output) const {
    return nlohmann::json::parse(read(output + "/summary.json"));
  }

  // Waits until the run has changed a file or has ended, for a minute at most.
  void await_change(pid_t process, const std::string& name) const {
    const std::string before = read(name);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    siginfo_t ended{};
    while (read(name) == before && ended.si_pid == 0 &&
           std::chrono::steady_clock::now() < deadline) {
      waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Arguments launcher;
  std::string program = "stepwell";

 private:
  // Three classes, labelled 10, 20 and 30, each of which raises one of six features.
  void write_split(const std::string& name, int64_t rows, uint64_t seed) const {
    Values features = normal(rows * 6, seed);
    Values labels = integers(rows, 3, seed + 10);
    for (int64_t row = 0; row < rows; ++row) {
      features[row * 6 + static_cast<int64_t>(labels[row])] += 4;
      labels[row] = 10 * labels[row] + 10;
    }
    write(name + "_x.npy",
          npy("<f8", sw::concat(rows, ", 6"), as_text(encode(features, DType::f64))));
    write(name + "_y.npy", npy("<i8", sw::concat(rows, ","), as_text(encode(labels, DType::i64))));
  }
};

}  // namespace test
