#include <iostream>
#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

int main() try {
  sw::Runtime runtime(sw::Config::from_string("hooks: [{type: sgd, lr: 0.25}]"));
  const sw::Tensor weight = runtime.allocate(sw::DType::f32, {1});
  const sw::Tensor gradient = runtime.allocate(sw::DType::f32, {1});
  float value = 1;
  runtime.upload(gradient, &value);
  runtime.add_parameter("w", weight, gradient);
  runtime.prepare();
  for (int step = 0; step < 3; ++step) runtime.end_step();
  runtime.download(&value, weight);
  std::cout << "the weight is " << value << " on " << runtime.device().name() << "\n";
  return value == -0.75F ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
