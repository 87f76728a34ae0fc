#include <random>

#include "case.hpp"
#include "mlp.hpp"

namespace bench {
namespace {

constexpr int64_t kRows = 60000;
constexpr int64_t kFeatures = 784;
constexpr int kClasses = 10;
constexpr int64_t kBatch = 256;

template <class T, class Distribution>
app::Array random_array(sw::DType dtype, const sw::Shape& shape, Distribution distribution) {
  std::mt19937_64 random(1);
  app::Array array{dtype, shape,
                   std::vector<char>(sw::Tensor(nullptr, dtype, shape, sw::Memory::host).bytes())};
  std::generate_n(reinterpret_cast<T*>(array.bytes.data()), array.count(),
                  [&] { return distribution(random); });
  return array;
}

double time_training(const std::string& device, const std::string& dtype) {
  sw::Config config = configure(device, R"(
    hooks: [{type: sampler, mode: weighted}, gather, check_numerics,
            {type: clip_grad_norm, max_norm: 1}, adamw])");
  config.set("model.dtype", dtype);
  const sw::Section options = config.section("model", app::kModelOptions);
  app::Dataset data;
  data.train.features =
      random_array<float>(sw::DType::f32, {kRows, kFeatures}, std::normal_distribution<float>());
  data.weights =
      random_array<float>(sw::DType::f32, {kRows}, std::uniform_real_distribution<float>());
  for (int row = 0; row < kRows; ++row) data.train.labels.push_back(row % kClasses);
  for (int label = 0; label < kClasses; ++label) data.classes.push_back(label);

  sw::Runtime runtime(config);
  app::Mlp model(runtime, options, data, kBatch);
  runtime.prepare();
  model.plan();
  const auto step = [&](sw::Stream stream) {
    runtime.begin_step(stream);
    model.forward_backward(stream);
    runtime.end_step(stream);
  };
  step(nullptr);
  expect_near(download<float>(runtime, runtime.tensor("loss"))[0], std::log(kClasses), 0.1,
              "the first loss");
  return time_replays(runtime, step);
}

}  // namespace

void add_training_cases(std::vector<Case>& cases) {
  cases.push_back(
      {"train/mlp", [](const std::string& device) { return time_training(device, "bf16"); }});
  cases.push_back(
      {"train-f32/mlp", [](const std::string& device) { return time_training(device, "f32"); }});
}

}  // namespace bench
