// What `stepwell test-plugin` runs a plugin in.
#pragma once

#include <random>

#include "data/array.hpp"

namespace app {

using Results = std::map<std::string, Array>;

// A runtime whose tensors have guard bytes on both sides.
class Sandbox : public sw::Runtime {
 public:
  explicit Sandbox(const sw::Config& config) : Runtime(config) {}

  // Floats are from 0.1 to 1, and anything else is 0 to 4 so that it can be an index.
  sw::Tensor make(const std::string& name, sw::DType dtype, const sw::Shape& shape);
  void fill(const sw::Tensor& tensor, std::mt19937& random);
  // Every tensor that was made. It fails if a guard byte has changed.
  Results results();

 private:
  struct Made {
    sw::Tensor tensor, block;
  };

  std::map<std::string, Made> made_;
  std::mt19937 random_{1};
};

// These fail with `problem`, and the name of the first tensor that differs.
void expect_same(const Results& first, const Results& second, const char* problem);
void expect_close(const Results& first, const Results& second, const char* problem);

// One op or hook, with the options that it requires, as YAML.
struct Subject {
  std::string name, options;
  bool is_capture_safe;
  std::vector<sw::Config> devices;  // The CPU, then any GPU.
};

// They throw if it misbehaves. If no way to call it was found, they return why.
std::optional<std::string> try_op(const Subject& op, sw::DType dtype);
std::optional<std::string> try_hook(const Subject& hook);

}  // namespace app
