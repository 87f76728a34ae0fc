// The one harness: a fixture for each device, tensors with guard bytes, and a check of any op.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/numbers.hpp"

namespace test {

using sw::Shape;
using sw::Tensor;
using testing::AllOf;
using testing::HasSubstr;

// It makes launches block, takes GPU memory of its own, and holds NCCL's start for half a minute.
inline bool is_under_compute_sanitizer() {
  return std::getenv("STEPWELL_COMPUTE_SANITIZER") != nullptr;
}

// A runtime whose tensors have guard bytes on both sides, which are checked when it goes.
class Rig : public sw::Runtime {
 public:
  Rig(const std::string& device, const std::string& yaml);
  Rig(Rig&&) = default;
  ~Rig();

  // Without values it is filled with NaN bytes. `offset` elements come between it and alignment.
  Tensor make(DType dtype, const Shape& shape, const Values& values = {}, int offset = 0);
  void write(const Tensor& tensor, const Values& values) {
    upload(tensor, encode(values, tensor.dtype()).data());
  }
  void write(const std::string& name, const Values& values) { write(tensor(name), values); }
  Bytes bytes(const Tensor& tensor);
  Bytes bytes(const std::string& name) { return bytes(tensor(name)); }
  Values read(const Tensor& tensor) { return decode(bytes(tensor), tensor.dtype()); }
  Values read(const std::string& name) { return read(tensor(name)); }

  // Adds a flat parameter, whose gradient is zero.
  void add(const std::string& name, DType dtype, const Values& weights, int offset = 0);
  sw::Status step();
  // Sets the gradient of the parameter `w` first.
  sw::Status step(const Values& gradient);

 private:
  std::vector<Tensor> guards_;
};

struct Operand {
  DType dtype;
  Shape shape;
  Values values = {};    // An input's; or what an output should be, if that is known.
  double tolerance = 0;  // Beyond the rounding of the dtype, as a share of the largest value.
};

struct OpCase {
  std::string op;
  std::vector<Operand> inputs, outputs;
  std::string options = {};
};

class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  static bool on_gpu() { return GetParam() == "cuda"; }
  static Rig rig(const std::string& yaml = "") { return {GetParam(), yaml}; }
  // Runs the op aligned and unaligned, eagerly and replayed. Returns the first output.
  static Values check(const OpCase& op_case);

  std::string log;  // The library's lines.
};

// Names a suite whose tests run on the given devices. The GPU's skip if there is none.
#define DEVICE_SUITE(Suite, ...)                                  \
  using Suite = DeviceTest;                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })
#define ON_EACH_DEVICE(Suite) DEVICE_SUITE(Suite, "cpu", "cuda")

// Each value is within absolute + relative * |expected|.
testing::AssertionResult are_close(const Values& found, const Values& expected, double relative,
                                   double absolute = 0);

// The message of the error that `body` throws, which must be of this kind.
std::string error_of(const std::function<void()>& body,
                     sw::Error::Kind kind = sw::Error::Kind::input);
std::string fault_of(const std::function<void()>& body);

}  // namespace test
