#include "case.hpp"

namespace bench {
namespace {

using sw::DType;

constexpr double kLossScale = 1024;

std::string guarded(const std::string& optimizer) {
  return sw::concat(
      "hooks: [check_numerics, {type: loss_scale, dynamic: false, scale: ", kLossScale,
      "}, {type: clip_grad_norm, max_norm: 1}, {lr: 1e-4, type: ", optimizer, "}]");
}

double time_step(const sw::Config& config, const std::string& model, DType dtype) {
  sw::Runtime runtime(config);
  const RandomFill fill(runtime, dtype, RandomFill::Kind::normal);
  const auto sizes = model_sizes(model);
  double squares = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    runtime.add_parameter(sw::concat("p", i), fill.make({sizes[i]}), fill.make({sizes[i]}));
    squares += fill.sum_of_squares(sizes[i]);
  }
  runtime.prepare();

  runtime.end_step();
  const sw::Status status = runtime.synchronize();
  const double norm = std::sqrt(squares) / kLossScale;
  if (status.loss_scale == kLossScale)
    expect_near(status.grad_norm, norm, 1e-5 * norm, "the gradient norm");
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double weights = std::sqrt(fill.sum_of_squares(sizes[i]));
    expect_near(runtime.statistics(sw::concat("p", i)).norm(), weights, 1e-2 * weights,
                "a weight's norm");
  }

  const double time = time_replays(runtime, [&](sw::Stream stream) { runtime.end_step(stream); });
  const sw::Status last = runtime.synchronize();
  expect_near(static_cast<double>(last.steps - last.updates), 0, 0, "the number of skipped steps");
  return time;
}

}  // namespace

Case optimizer_case(const std::string& type) {
  return {"step-" + type + "/gpt2", [=](const std::string& device) {
            return time_step(configure(device, guarded(type)), "gpt2", DType::bf16);
          }};
}

void add_optimizer_cases(std::vector<Case>& cases) {
  const auto add = [&](const std::string& kind, const std::string& model, DType dtype,
                       const std::string& yaml) {
    cases.push_back({kind + "/" + model,
                     [=](const std::string& device) {
                       return time_step(configure(device, yaml), model, dtype);
                     },
                     model == "gpt2-xl"});
  };
  for (const char* model : {"mlp", "lora", "resnet50", "gpt2", "gpt2-xl"}) {
    add("step", model, DType::bf16, guarded("adamw"));
  }
  add("step-f32", "gpt2", DType::f32, guarded("adamw"));
  add("step-compact", "gpt2", DType::bf16, guarded("adamw, state: compact"));
  add("adamw", "gpt2", DType::f32, "hooks: [{type: guard, scan: false}, {type: adamw, lr: 1e-4}]");

  add("step-f16", "gpt2", DType::f16, guarded("adamw"));
  add("step-bf16-moments", "gpt2", DType::bf16, guarded("adamw, state: bf16"));
  add("step-stochastic", "gpt2", DType::bf16, guarded("adamw, stochastic_rounding: true"));
  add("step-sgd", "gpt2", DType::bf16, guarded("sgd, momentum: 0.9"));
  for (const char* type : {"adagrad", "rmsprop", "lion", "lamb"})
    cases.push_back(optimizer_case(type));
}

}  // namespace bench
