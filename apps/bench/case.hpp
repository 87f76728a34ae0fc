// What the benchmark cases share. They use the public interface only, with its default checks on.
#pragma once

#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

namespace bench {

struct Case {
  std::string name;
  // Checks its results, then returns its time in microseconds.
  std::function<double(const std::string& device)> run;
  bool gpu_only = false;  // Too large for a CPU, unless it is asked for by its whole name.
};

void add_optimizer_cases(std::vector<Case>& cases);
Case optimizer_case(const std::string& type);
void add_numerics_cases(std::vector<Case>& cases);
void add_sampling_cases(std::vector<Case>& cases);
void add_gather_cases(std::vector<Case>& cases);
void add_training_cases(std::vector<Case>& cases);

sw::Config configure(const std::string& device, const std::string& yaml = "");

// The median time of one replay of `body`.
double time_replays(sw::Runtime& runtime, const std::function<void(sw::Stream)>& body);

// Random values for tensors of any size. They repeat with a period that no kernel can exploit.
class RandomFill {
 public:
  enum class Kind { normal, uniform, logits };

  RandomFill(sw::Runtime& runtime, sw::DType dtype, Kind kind);
  sw::Tensor make(const sw::Shape& shape) const;
  void write(const sw::Tensor& tensor) const;
  double at(int64_t index) const { return values_[index % kPeriod]; }
  double sum_of_squares(int64_t count) const;

 private:
  static constexpr int64_t kPeriod = 1'000'003;

  sw::Runtime& runtime_;
  sw::Tensor pool_;
  std::vector<double> values_, running_squares_;
};

template <class T>
std::vector<T> download(sw::Runtime& runtime, const sw::Tensor& tensor) {
  std::vector<T> values(tensor.bytes() / sizeof(T));
  runtime.download(values.data(), tensor);
  return values;
}

inline void expect_near(double found, double expected, double tolerance, const char* what) {
  if (std::fabs(found - expected) <= tolerance) return;
  sw::fail("wrong result: ", what, " is ", found, ", not ", expected);
}

// The sizes of a model's tensors.
std::vector<int64_t> model_sizes(const std::string& model);

}  // namespace bench
