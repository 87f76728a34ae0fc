// A character-level GPT in libtorch. Stepwell draws and gathers its batches, checks, clips and
// updates it, and then samples its text.
//
// Usage: char_gpt CONFIG TEXT [KEY=YAML]...
#include <ATen/autocast_mode.h>
#include <torch/cuda.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adamw.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <stepwell/torch.hpp>

#include "gpt.hpp"

namespace sw = stepwell;

namespace {

constexpr sw::Option count(const char* name, const char* fallback, const char* help) {
  return sw::Option::integer(name, fallback, help).at_least(1);
}

constexpr std::array kOptions = {
    count("layers", "4", "Transformer blocks."),
    count("heads", "4", "Attention heads."),
    count("width", "128", "Of the residual stream."),
    count("context", "64", "Characters that it sees."),
    count("steps", "2000", "Steps to train for."),
    count("test_every", "250", "Steps between tests on the last tenth of the text."),
    sw::Option::number("dropout", "0", "The share that is dropped.").at_least(0).below(1),
    sw::Option::flag("cuda", "true", "Use the GPU, in bf16, if there is one."),
    sw::Option::flag("torch_optim", "false",
                     "Clip and update with torch::optim, to compare times."),
};

struct Text {
  explicit Text(const std::string& file) {
    std::ifstream stream(file, std::ios::binary);
    sw::require(stream.is_open(), "cannot read ", file);
    std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(stream), {});
    std::tie(alphabet, tokens) = torch::_unique(
        torch::from_blob(bytes.data(), {std::ssize(bytes)}, torch::kByte), true, true);
  }

  torch::Tensor alphabet, tokens;
};

// Each row of `windows` is a context and the character after it.
torch::Tensor loss_of(Gpt& model, const torch::Tensor& windows) {
  at::autocast::set_autocast_dtype(at::kCUDA, at::kBFloat16);
  at::autocast::set_autocast_enabled(at::kCUDA, true);
  const auto logits = model.forward(windows.slice(1, 0, -1));
  at::autocast::set_autocast_enabled(at::kCUDA, false);
  at::autocast::clear_cache();
  return torch::cross_entropy_loss(logits.flatten(0, 1).to(torch::kFloat),
                                   windows.slice(1, 1).flatten());
}

double test(Gpt& model, const torch::Tensor& tokens) {
  const torch::NoGradGuard no_grad;
  const auto windows = tokens.unfold(0, model.shape.context + 1, model.shape.context);
  model.eval();
  double sum = 0;
  for (const auto& some : windows.split(64))
    sum += loss_of(model, some).item<double>() * static_cast<double>(some.size(0));
  model.train();
  return sum / static_cast<double>(windows.size(0));
}

void generate(Gpt& model, sw::TorchRuntime& runtime, const Text& text, int64_t length) {
  const torch::NoGradGuard no_grad;
  model.eval();
  const auto logits = torch::empty({1, model.shape.vocabulary}, model.tokens.options());
  const auto next = torch::zeros({1, 1}, model.tokens.options().dtype(torch::kLong));
  const sw::Op draw = runtime.plan("multinomial", {sw::from_torch(logits)}, {sw::from_torch(next)},
                                   "{replacement: true, logits: true, top_p: 0.9}");
  auto so_far = next.clone();
  for (int64_t i = 0; i < length; ++i) {
    logits.copy_(model.forward(so_far.slice(1, -model.shape.context)).select(1, -1));
    draw.enqueue(runtime.stream());
    so_far = torch::cat({so_far, next}, 1);
  }
  const auto bytes = text.alphabet.index_select(0, so_far[0].cpu());
  std::istringstream lines(std::string(static_cast<const char*>(bytes.data_ptr()), bytes.numel()));
  for (std::string line; std::getline(lines, line);) std::cout << sw::printable(line) << "\n";
}

void run(sw::Config config, const Text& text) {
  const sw::Section options = config.section("gpt", kOptions);
  const int64_t steps = options["steps"].integer();
  config.set_default("*", "schedule.steps", options["steps"].string());
  const torch::Device device =
      options["cuda"].flag() && torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
  const GptShape shape{text.alphabet.numel(),       options["context"].integer(),
                       options["layers"].integer(), options["heads"].integer(),
                       options["width"].integer(),  options["dropout"].number()};
  const int64_t held_out = text.tokens.numel() / 10;
  sw::require(held_out > shape.context, "the text must be over ten times as long as the context");
  sw::require(shape.width % shape.heads == 0, "gpt.width must be a multiple of gpt.heads");
  torch::manual_seed(1);
  Gpt model(shape);
  model.to(device);
  const auto tokens = text.tokens.to(device);

  // The table's rows overlap: there is a window at every character, and nothing is copied.
  sw::TorchRuntime runtime(config, model);
  runtime.add_table("data.windows",
                    sw::from_torch(tokens.slice(0, 0, -held_out).unfold(0, shape.context + 1, 1)));
  runtime.prepare();
  torch::optim::AdamW theirs(model.parameters());
  const bool uses_theirs = options["torch_optim"].flag();

  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  for (int64_t step = 1, tested = 0; step <= steps; ++step) {
    runtime.begin_step(runtime.stream());
    const auto loss = loss_of(model, runtime["batch.windows"]);
    model.zero_grad();
    if (uses_theirs) {
      loss.backward();
      torch::nn::utils::clip_grad_norm_(model.parameters(), 1);
      theirs.step();
    } else {
      runtime.backward(loss);
      runtime.step();
    }
    if (step % options["test_every"].integer() != 0 && step != steps) continue;
    runtime.synchronize();
    const std::chrono::duration<double, std::milli> spent = Clock::now() - start;
    std::cout << "step " << step << ": " << spent.count() / static_cast<double>(step - tested)
              << " ms a step, test loss " << test(model, tokens.slice(0, -held_out)) << '\n'
              << std::flush;
    tested = step;
    start = Clock::now();
  }
  generate(model, runtime, text, 300);
}

}  // namespace

int main(int argc, char** argv) try {
  sw::require(argc >= 3, "usage: char_gpt CONFIG TEXT [KEY=YAML]...");
  sw::Config config = sw::Config::from_file(argv[1]);
  for (const std::string setting : std::span(argv + 3, argv + argc)) {
    const size_t equals = setting.find('=');
    sw::require(equals != std::string::npos, "'", setting, "' is not KEY=YAML");
    config.set(setting.substr(0, equals), setting.substr(equals + 1));
  }
  run(config, Text(argv[2]));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
