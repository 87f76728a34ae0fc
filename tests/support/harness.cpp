#include "support/harness.hpp"

namespace test {
namespace {

constexpr int64_t kGuardBytes = 256;
constexpr uint8_t kPoison = 0xff;

sw::Config configure(const std::string& device, const std::string& yaml) {
  sw::Config config = sw::Config::from_string(yaml);
  config.set("device", device);
  return config;
}

void expect_reference(const Values& found, const Operand& expected) {
  double largest = 0;
  for (const double value : expected.values) largest = std::max(largest, std::fabs(value));
  EXPECT_TRUE(
      are_close(found, expected.values, epsilon(expected.dtype) / 2, expected.tolerance * largest));
}

// The outputs' bytes after each of two runs.
std::vector<Bytes> run_twice(Rig rig, const OpCase& op_case, int offset, bool replayed) {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  inputs.reserve(op_case.inputs.size());
  outputs.reserve(op_case.outputs.size());
  for (const Operand& input : op_case.inputs)
    inputs.push_back(rig.make(input.dtype, input.shape, input.values, offset));
  for (const Operand& output : op_case.outputs)
    outputs.push_back(rig.make(output.dtype, output.shape, {}, offset));
  const sw::Op op = rig.plan(op_case.op, inputs, outputs, op_case.options);
  const sw::Stream stream = rig.create_stream();
  const sw::Graph graph =
      replayed ? rig.capture([&](sw::Stream on) { op.enqueue(on); }) : sw::Graph();
  std::vector<Bytes> results;
  for (int run = 0; run < 2; ++run) {
    replayed ? graph.launch(stream) : op.enqueue(stream);
    rig.synchronize();
    for (const Tensor& output : outputs) results.push_back(rig.bytes(output));
  }
  return results;
}

}  // namespace

Rig::Rig(const std::string& device, const std::string& yaml) : Runtime(configure(device, yaml)) {}

Rig::~Rig() {
  for (const Tensor& guard : guards_) {
    EXPECT_EQ(bytes(guard), Bytes(guard.count(), kPoison)) << "bytes beside a tensor were written";
  }
}

Tensor Rig::make(DType dtype, const Shape& shape, const Values& values, int offset) {
  const auto size = static_cast<int64_t>(Tensor(nullptr, dtype, shape, device()).bytes());
  const int64_t begin = kGuardBytes + int64_t{offset} * sw::width_of(dtype);
  const Tensor block = allocate(DType::u8, {begin + size + kGuardBytes});
  Bytes all(block.count(), kPoison);
  if (!values.empty()) {
    const Bytes encoded = encode(values, dtype);
    sw::require(std::ssize(encoded) == size, "the test gave ", values.size(),
                " values for another shape");
    std::ranges::copy(encoded, all.begin() + begin);
  }
  upload(block, all.data());
  guards_.push_back(block.rows(0, begin));
  guards_.push_back(block.rows(begin + size, block.count()));
  return {block.data<char>() + begin, dtype, shape, device()};
}

Bytes Rig::bytes(const Tensor& tensor) {
  Bytes all(tensor.bytes());
  download(all.data(), tensor);
  return all;
}

void Rig::add(const std::string& name, DType dtype, const Values& weights, int offset) {
  const Shape shape = {std::ssize(weights)};
  add_parameter(name, make(dtype, shape, weights, offset),
                make(dtype, shape, Values(weights.size()), offset));
}

sw::Status Rig::step() {
  begin_step();
  end_step();
  return synchronize();
}

sw::Status Rig::step(const Values& gradient) {
  write("w.grad", gradient);
  return step();
}

void DeviceTest::SetUp() {
  sw::set_log_sink([this](sw::Severity, const std::string& line) { log += line + "\n"; });
  static const std::string chosen = Rig("auto", "").device_description();
  if (!on_gpu() || chosen.starts_with("cuda")) return;
  const char* required = std::getenv("STEPWELL_REQUIRE_GPU");
  ASSERT_STRNE(required, "1") << "a GPU is required, but the device is " << chosen;
  GTEST_SKIP();
}

void DeviceTest::TearDown() { sw::set_log_sink(nullptr); }

Values DeviceTest::check(const OpCase& op_case) {
  Values first;
  for (const int offset : {0, 1}) {
    SCOPED_TRACE(sw::concat(op_case.op, " ", op_case.options, " at offset ", offset));
    const auto eager = run_twice(rig(), op_case, offset, false);
    EXPECT_TRUE(eager == run_twice(rig(), op_case, offset, true))
        << "replays differ from eager runs";
    for (size_t i = 0; i < op_case.outputs.size(); ++i) {
      SCOPED_TRACE(sw::concat("output ", i));
      const Operand& expected = op_case.outputs[i];
      const Values found = decode(eager[i], expected.dtype);
      if (!expected.values.empty()) expect_reference(found, expected);
      if (i == 0 && offset == 0) first = found;
      if (i == 0 && expected.values.empty()) {
        EXPECT_TRUE(found == first) << "alignment changed the result";
      }
    }
  }
  return first;
}

testing::AssertionResult are_close(const Values& found, const Values& expected, double relative,
                                   double absolute) {
  if (found.size() != expected.size()) {
    return testing::AssertionFailure() << found.size() << " values instead of " << expected.size();
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i]))) continue;
    if (std::isfinite(expected[i]) &&
        std::fabs(found[i] - expected[i]) <= absolute + relative * std::fabs(expected[i]))
      continue;
    return testing::AssertionFailure()
           << "at " << i << ": " << found[i] << " instead of " << expected[i];
  }
  return testing::AssertionSuccess();
}

std::string error_of(const std::function<void()>& body, sw::Error::Kind kind) {
  try {
    body();
  } catch (const sw::Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  return "(nothing was thrown)";
}

std::string fault_of(const std::function<void()>& body) {
  return error_of(body, sw::Error::Kind::fault);
}

}  // namespace test
