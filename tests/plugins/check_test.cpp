#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(CheckNumerics);

// Two activations that are probed in each step, and a weight that learns.
struct Model {
  Model(const std::string& device, const std::string& options, const std::string& more = "")
      : run(device, "hooks: [{type: sgd, lr: 1}, {type: check_numerics, " + options + "}" + more) {
    run.add("w", DType::f32, {0});
    run.prepare();
    run.write("w.grad", {1});
  }
  void enqueue(sw::Stream stream) {
    run.begin_step(stream);
    run.probe("fc1", "out", first, stream);
    run.probe("fc2", "out", second, stream);
    run.end_step(stream);
  }
  sw::Status step() {
    enqueue(nullptr);
    return run.synchronize();
  }

  Rig run;
  Tensor first = run.make(DType::bf16, {100, 301}, Values(30'100, 1));
  Tensor second = run.make(DType::f32, {3}, {0, 2, 4});
};

Model model(const std::string& device, const std::string& options) {
  return {device, options, "]"};
}

TEST_P(CheckNumerics, ANanInAReplayedActivationNamesItsStepProbeAndElement) {
  // The ring is far too small and is never drained, and the probes are first named in the capture.
  Model net(GetParam(), "record_every: 1", "]\nring_records: 16");
  Rig& run = net.run;
  const sw::Stream stream = run.create_stream();
  const sw::Graph graph = run.capture([&](sw::Stream on) { net.enqueue(on); });
  const Tensor nans = run.make(DType::f32, {3}, {NAN, NAN, NAN});
  const Tensor nan = run.make(DType::bf16, {1}, {NAN});
  for (int step = 1; step <= 1000; ++step) {
    if (step == 700) {
      run.copy(net.first.reshaped({30'100}).rows(77 * 301 + 5, 77 * 301 + 6), nan, stream);
      run.copy(net.second, nans, stream);  // It is downstream.
    }
    graph.launch(stream);
  }
  EXPECT_EQ(fault_of([&] { run.synchronize(); }),
            "step 700: 'fc1:out': not finite (1 NaN and 0 Inf among 30100 values; the first is at "
            "[77, 5])");
  EXPECT_EQ(run.read("w")[0], -699);
  const sw::Fault fault = run.fault().value();
  EXPECT_EQ(std::tuple(fault.step, fault.tensor, fault.element),
            std::tuple(700, "fc1:out", Shape{77, 5}));

  const auto history = run.history();
  ASSERT_EQ(history.size(), 32);
  EXPECT_EQ(history[0].step, 669);
  EXPECT_EQ(history[0].tensors.back().name, "w");
  EXPECT_EQ(history[0].tensors.back().statistics.min, -669);
  EXPECT_EQ(history[30].tensors[0].statistics.nans, 0);
  EXPECT_EQ(history[31].tensors[0].statistics.nans, 1);
  EXPECT_EQ(history[31].tensors[1].name, "fc2:out");
}

TEST_P(CheckNumerics, EachLevelWritesItsLinesInPaddlesFormat) {
  const std::string where = on_gpu() ? "gpu:0" : "cpu";
  const auto lines_at = [&](int level) {
    const Scratch scratch;
    Model net = model(GetParam(),
                      sw::concat("level: ", level, ", exclude: w, output_dir: ", scratch / "logs"));
    net.run.write(net.first.rows(0, 1), Values(301, INFINITY));
    net.run.write(net.second, {0, 2e5, -5e4});
    level == 0 ? void(fault_of([&] { net.step(); })) : void(net.step());
    return read_file(scratch / (on_gpu() ? "logs/worker_gpu.0" : "logs/worker_cpu"));
  };
  const std::string error =
      "[PRECISION] [ERROR] in [device=" + where +
      ", op=fc1, tensor=out, dtype=bf16], numel=30100, num_nan=0, num_inf=301, num_zero=0, "
      "max=1.000000e+00, min=1.000000e+00, mean=1.000000e+00\n";
  const std::string wide =
      "[PRECISION] in [device=" + where +
      ", op=fc2, tensor=out, dtype=fp32], numel=3, num_zero=1, max=2.000000e+05, "
      "min=-5.000000e+04, mean=5.000000e+04\n";
  const std::string clean =
      "[PRECISION] in [device=" + where +
      ", op=backward, tensor=w.grad, dtype=fp32], numel=1, num_zero=0, max=1.000000e+00, "
      "min=1.000000e+00, mean=1.000000e+00\n";
  EXPECT_EQ(lines_at(0), error);
  EXPECT_EQ(lines_at(1), error);
  EXPECT_EQ(lines_at(2), error + wide);
  EXPECT_EQ(lines_at(3), error + wide + clean);
}

TEST_P(CheckNumerics, LevelOneWarnsOfTheFirstBadTensorAndStillProtectsTheWeights) {
  Model net = model(GetParam(), "level: 1");
  net.run.write(net.first.rows(0, 1), Values(301, NAN));
  net.run.write(net.second, {NAN, 1, 1});
  EXPECT_EQ(net.step().updates, 1);
  EXPECT_THAT(log,
              AllOf(HasSubstr("step 1: 'fc1:out': not finite"), testing::Not(HasSubstr("fc2"))));
  net.run.write("w.grad", {NAN});
  EXPECT_EQ(net.step().updates, 1);
}

TEST_P(CheckNumerics, TheDeviceDecidesWhichStepsAreChecked) {
  Model net =
      model(GetParam(), "level: 3, start: 4, stop: 11, every: 3, record_every: 0, probes: 'fc2:*'");
  std::vector<std::string> seen;
  net.run.on_step([&](const sw::StepRecord& record) {
    for (const sw::TensorRecord& tensor : record.tensors)
      seen.push_back(sw::concat(record.step, " ", tensor.name));
  });
  const sw::Graph graph = net.run.capture([&](sw::Stream on) { net.enqueue(on); });
  for (int step = 0; step < 15; ++step) graph.launch();
  net.run.synchronize();
  EXPECT_THAT(seen, testing::ElementsAre("4 fc2:out", "4 w.grad", "4 w", "7 fc2:out", "7 w.grad",
                                         "7 w", "10 fc2:out", "10 w.grad", "10 w"));
  EXPECT_THAT(log, AllOf(HasSubstr("step 10: [PRECISION]"), testing::Not(HasSubstr("step 0"))));

  Model late = model(GetParam(), "start: 3");
  late.run.write(late.second, {NAN, 1, 1});
  late.step();
  late.step();
  EXPECT_THAT(fault_of([&] { late.step(); }), HasSubstr("step 3: 'fc2:out'"));
}

TEST_P(CheckNumerics, AProbeMayMoveGrowAndHaveGaps) {
  Model net = model(GetParam(), "level: 0");
  for (const int64_t count : {10, 200'000, 5}) {
    net.run.probe("op", "x", net.run.make(DType::f16, {count}, Values(count, 2)));
    net.step();
    EXPECT_EQ(net.run.statistics("op:x").count, count);
    EXPECT_EQ(net.run.statistics("op:x").mean(), 2);
  }
  void* data = net.run.make(DType::f32, {6}, {1, NAN, 1, NAN, INFINITY, NAN}).data();
  net.run.probe("op", "x", Tensor(data, DType::f32, {3}, net.run.device(), {2}));
  EXPECT_THAT(fault_of([&] { net.step(); }),
              HasSubstr("0 NaN and 1 Inf among 3 values; the first is at [2]"));
}

TEST_P(CheckNumerics, AnOverflowInTheBackwardPassIsNoFaultWhileTheScaleCanFall) {
  Model net(GetParam(), "level: 0", ", {type: loss_scale, scale: 2}]");
  net.run.write("w.grad", {INFINITY});
  const Tensor overflowed = net.run.make(DType::f16, {1}, {INFINITY});
  net.run.probe("fc1", "out.grad", overflowed);
  EXPECT_EQ(net.step().loss_scale, 1);
  net.run.probe("fc1", "out.grad", overflowed);
  EXPECT_THAT(fault_of([&] { net.step(); }), HasSubstr("step 2: 'fc1:out.grad'"));
}

TEST_P(CheckNumerics, AStackTraceSaysWhereTheCheckWasEnqueued) {
  for (const std::string function : {"probe", "end_step"}) {
    Model net = model(GetParam(), "stack_trace: true");
    function == "probe" ? net.run.write(net.second, {NAN, 1, 1}) : net.run.write("w.grad", {NAN});
    EXPECT_THAT(
        fault_of([&] { net.step(); }),
        AllOf(HasSubstr("enqueued from"), HasSubstr(function), HasSubstr("stepwell_tests")));
  }
}

TEST_P(CheckNumerics, ANameCannotForgeALine) {
  const Scratch scratch;
  Model net = model(GetParam(), sw::concat("level: 1, output_dir: ", scratch.path));
  net.run.probe("a, b", "x]\n[PRECISION]", net.run.make(DType::f32, {1}, {NAN}));
  net.step();
  const std::string lines = read_file(scratch / (on_gpu() ? "worker_gpu.0" : "worker_cpu"));
  EXPECT_THAT(lines, HasSubstr("op=a__b, tensor=x_\\x0a_PRECISION_, dtype"));
  EXPECT_EQ(std::ranges::count(lines, '\n'), 1);
}

}  // namespace
}  // namespace test
