// Lets a script drive an optimizer: replay_gradients CONFIG_YAML COUNT IN OUT CHECKPOINT
// IN holds f32 weights, then one gradient for each step. OUT gets the last weights.
#include <fstream>
#include <iostream>
#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

int main(int argc, char** argv) try {
  sw::require(argc == 6, "usage: replay_gradients CONFIG_YAML COUNT IN OUT CHECKPOINT");
  sw::Runtime runtime(sw::Config::from_string(argv[1]));
  const sw::Tensor weight = runtime.allocate(sw::DType::f32, {std::stoll(argv[2])});
  const sw::Tensor gradient = runtime.allocate(sw::DType::f32, weight.shape());
  runtime.add_parameter("w", weight, gradient);
  runtime.prepare();

  std::vector<char> bytes(weight.bytes());
  std::ifstream in(argv[3], std::ios::binary);
  in.read(bytes.data(), std::ssize(bytes));
  runtime.upload(weight, bytes.data());
  while (in.read(bytes.data(), std::ssize(bytes))) {
    runtime.upload(gradient, bytes.data());
    runtime.end_step();
  }
  runtime.synchronize();
  runtime.download(bytes.data(), weight);
  std::ofstream(argv[4], std::ios::binary).write(bytes.data(), std::ssize(bytes));
  runtime.save(argv[5]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
