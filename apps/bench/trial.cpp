#include "trial.hpp"

#include <chrono>
#include <numeric>
#include <random>

namespace bench {
namespace {

// Divided by 256, an e4m3 is an f16 with eight of its bits. It returns those.
char truncate_to_e4m3(double& value) {
  const sw::Float16 half{
      static_cast<uint16_t>(sw::convert<sw::Float16>(value / 256).bits & 0xbf80)};
  value = half.value() * 256;
  return static_cast<char>((half.bits >> 8 & 0x80) | (half.bits >> 7 & 0x7f));
}

}  // namespace

sw::DType Trial::dtype() const {
  const auto* name = std::ranges::find(sw::kDTypeNames, work.value("dtype", "f32"));
  return static_cast<sw::DType>(name - sw::kDTypeNames.begin());
}

sw::Config Trial::configure(const std::string& yaml) const {
  sw::Config config = sw::Config::from_string(yaml);
  config.set("device", device);
  return config;
}

// Each sample is long enough that the one wait at its end is lost in it.
double Trial::time(sw::Runtime& runtime, const std::function<void(sw::Stream)>& launch) const {
  constexpr int kWarmUps = 3;
  const double sample_microseconds = is_quick ? 3000 : 25'000;
  const sw::Stream stream = runtime.create_stream();
  const auto sample = [&](int launches) {
    runtime.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) launch(stream);
    runtime.synchronize(stream);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
               .count() /
           launches;
  };
  sample(1);
  const int launches = 1 + static_cast<int>(sample_microseconds / sample(kWarmUps));
  std::vector<double> times(is_quick ? 5 : 11);
  for (double& time : times) time = sample(launches);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Timing Trial::time_both(sw::Runtime& runtime, const std::function<void(sw::Stream)>& body,
                        double bytes) const {
  const double eager = time(runtime, body);
  if (!runtime.device().is_cuda()) return {eager, NAN, bytes};
  const sw::Graph graph = runtime.capture(body);
  return {time(runtime, [&](sw::Stream stream) { graph.launch(stream); }), eager, bytes};
}

Timing Trial::time_op(sw::Runtime& runtime, const sw::Op& op,
                      const std::vector<sw::Tensor>& moved) const {
  double bytes = 0;
  for (const sw::Tensor& tensor : moved) bytes += static_cast<double>(tensor.bytes());
  return time_both(runtime, [&](sw::Stream stream) { op.enqueue(stream); }, bytes);
}

std::vector<double> download(sw::Runtime& runtime, const sw::Tensor& tensor) {
  std::vector<char> bytes(tensor.bytes());
  runtime.download(bytes.data(), tensor);
  std::vector<double> values(tensor.count());
  sw::convert_array(bytes.data(), tensor.dtype(), values.data(), sw::DType::f64, tensor.count());
  return values;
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
  if (dtype == sw::DType::f8e4m3) {
    std::ranges::transform(values_, bytes.begin(), truncate_to_e4m3);
  } else {
    sw::convert_array(values_.data(), sw::DType::f64, bytes.data(), dtype, kPeriod);
    sw::convert_array(bytes.data(), dtype, values_.data(), sw::DType::f64, kPeriod);
  }
  runtime.upload(pool_, bytes.data());
  for (const double value : values_)
    running_squares_.push_back(running_squares_.back() + value * value);
}

sw::Tensor RandomFill::make(const sw::Shape& shape, int64_t offset) const {
  const int64_t end =
      std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()) + offset;
  const sw::Tensor tensor =
      runtime_.allocate(pool_.dtype(), {end}).rows(offset, end).reshaped(shape);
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
