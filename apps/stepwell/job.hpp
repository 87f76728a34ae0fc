#pragma once

#include "model.hpp"

namespace app {

inline constexpr std::array kTrainOptions = {
    sw::Option::integer("steps", sw::Option::kRequired, "How many steps to run.").at_least(1),
    sw::Option::integer("batch_size", "256", "Rows in a batch.").at_least(1).at_most(1 << 24),
    sw::Option::integer("checkpoint_every", "1000",
                        "Steps between checkpoints; 0 saves at the end only.")
        .at_least(0),
    sw::Option::integer("eval_every", "0", "Steps between tests; 0 tests at the end only.")
        .at_least(0),
    sw::Option::flag("graph", "true", "Replay captured steps, instead of launching each kernel."),
};

// A config made ready for its first step.
struct Job {
  explicit Job(sw::Config config);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void step(sw::Stream stream) {
    runtime.begin_step(stream);
    model->forward_backward(stream);
    runtime.end_step(stream);
  }
  void load_initial_weights();

  const sw::Section data_options, model_options, train_options;
  sw::Runtime runtime;
  const std::unique_ptr<Model> model;
};

}  // namespace app
