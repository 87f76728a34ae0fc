#include "case.hpp"

#include <chrono>
#include <numeric>
#include <random>

namespace bench {

sw::Config configure(const std::string& device, const std::string& yaml) {
  sw::Config config = sw::Config::from_string(yaml);
  config.set("device", device);
  return config;
}

// Each sample is long enough that the one wait at its end is lost in it.
double time_replays(sw::Runtime& runtime, const std::function<void(sw::Stream)>& body) {
  constexpr double kSampleMicroseconds = 25'000;
  constexpr int kSamples = 11;
  constexpr int kWarmUps = 3;
  const sw::Stream stream = runtime.create_stream();
  const sw::Graph graph = runtime.capture(body);
  const auto sample = [&](int replays) {
    runtime.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < replays; ++i) graph.launch(stream);
    runtime.synchronize(stream);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
               .count() /
           replays;
  };
  sample(1);
  const int replays = 1 + static_cast<int>(kSampleMicroseconds / sample(kWarmUps));
  std::array<double, kSamples> times{};
  for (double& time : times) time = sample(replays);
  runtime.synchronize();
  std::ranges::sort(times);
  return times[kSamples / 2];
}

RandomFill::RandomFill(sw::Runtime& runtime, sw::DType dtype, Kind kind)
    : runtime_(runtime),
      pool_(runtime.allocate(dtype, {kPeriod})),
      values_(kPeriod),
      running_squares_(1) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal(0, kind == Kind::logits ? 3 : 1);
  std::uniform_real_distribution<double> uniform;
  for (double& value : values_) value = kind == Kind::uniform ? uniform(random) : normal(random);
  // Or the sum of many periods would be far from the sum of as many random values.
  const double drift =
      kind == Kind::normal ? std::accumulate(values_.begin(), values_.end(), 0.0) / kPeriod : 0;
  for (double& value : values_) value -= drift;
  std::vector<char> bytes(pool_.bytes());
  sw::convert_array(values_.data(), sw::DType::f64, bytes.data(), dtype, kPeriod);
  sw::convert_array(bytes.data(), dtype, values_.data(), sw::DType::f64, kPeriod);
  runtime.upload(pool_, bytes.data());
  for (const double value : values_)
    running_squares_.push_back(running_squares_.back() + value * value);
}

sw::Tensor RandomFill::make(const sw::Shape& shape) const {
  const sw::Tensor tensor = runtime_.allocate(pool_.dtype(), shape);
  write(tensor);
  return tensor;
}

void RandomFill::write(const sw::Tensor& tensor) const {
  const sw::Tensor flat = tensor.reshaped({tensor.count()});
  for (int64_t at = 0; at < flat.count(); at += kPeriod) {
    const int64_t count = std::min(kPeriod, flat.count() - at);
    runtime_.copy(flat.rows(at, at + count), pool_.rows(0, count));
  }
  runtime_.synchronize();
}

double RandomFill::sum_of_squares(int64_t count) const {
  const int64_t periods = count / kPeriod;
  return static_cast<double>(periods) * running_squares_.back() + running_squares_[count % kPeriod];
}

}  // namespace bench
