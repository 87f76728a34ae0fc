// The runtime as a guest in the caller's own stream and capture.
#include <cuda_runtime_api.h>

#include <atomic>
#include <numbers>
#include <set>

#include "support/harness.hpp"

namespace test {
namespace {

#define ASSERT_CUDA(call) ASSERT_EQ(call, cudaSuccess)

DEVICE_SUITE(CallersCapture, "cuda");

// One step, captured in the strictest mode on a stream that the runtime has never seen.
struct Replayer {
  cudaStream_t stream = nullptr;
  cudaGraphExec_t executable = nullptr;

  void capture(Rig& run) {
    cudaGraph_t graph = nullptr;
    ASSERT_CUDA(cudaStreamCreate(&stream));
    ASSERT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    run.begin_step(stream);
    run.end_step(stream);
    ASSERT_CUDA(cudaStreamEndCapture(stream, &graph));
    ASSERT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    ASSERT_CUDA(cudaGraphGetNodes(graph, nullptr, &nodes));
    ASSERT_CUDA(cudaGraphDestroy(graph));
  }
  void launch() const { ASSERT_CUDA(cudaGraphLaunch(executable, stream)); }
  ~Replayer() {
    cudaGraphExecDestroy(executable);
    cudaStreamDestroy(stream);
  }

  size_t nodes = 0;
};

TEST_P(CallersCapture, AGraphFromBeforeAResizeHalts) {
  Rig run = rig("hooks: [check_numerics, adam, ema]");
  run.add("w", DType::f32, Values(100'000, 1));
  run.prepare();
  Replayer stale;
  stale.capture(run);
  run.resize({{"w", run.make(DType::f32, {2}, {5, 6}), run.make(DType::f32, {2}, {1, 1}),
               run.make(DType::i32, {2}, {0, 1})}});
  stale.launch();
  EXPECT_THAT(fault_of([&] { run.synchronize(); }),
              HasSubstr("before the parameters changed size"));
  EXPECT_EQ(run.read("w"), (Values{5, 6}));
  run.clear_halt();
  EXPECT_EQ(run.step().updates, 1);
}

TEST_P(CallersCapture, EachReplayHasFreshSamplesAndAMovingRate) {
  constexpr int kSteps = 10;
  for (const std::string mode : {"uniform", "weighted"}) {
    Rig run = rig("hooks: [{type: sampler, batch_size: 64, mode: " + mode +
                  "}, gather, check_numerics, {type: adamw, lr: 1, weight_decay: 0, schedule: "
                  "{type: cosine, steps: 10}}]");
    const Values table = normal(1000, 1, DType::f32);
    run.add_table("data.x", run.make(DType::f32, {1000}, table));
    run.add_table("row_weights", run.make(DType::f32, {1000}, Values(1000, 1)));
    run.add("w", DType::f32, {0});
    run.prepare();
    run.write("w.grad", {1});
    Replayer replayer;
    replayer.capture(run);

    std::set<Values> batches;
    double weight = 0;
    for (int step = 0; step < kSteps; ++step) {
      replayer.launch();
      EXPECT_EQ(run.synchronize(replayer.stream).steps, step + 1);
      const Values rows = run.read("batch.indices");
      batches.insert(rows);
      EXPECT_EQ(run.read("batch.x")[5], table[rows[5]]);
      // With a constant gradient, Adam moves a weight by the rate itself.
      weight -= (1 + std::cos(std::numbers::pi * step / kSteps)) / 2;
      EXPECT_NEAR(run.read("w")[0], weight, 1e-5);
    }
    EXPECT_EQ(batches.size(), kSteps);
  }
}

TEST_P(CallersCapture, ANanStopsTheWeightsWithTheHostFarAhead) {
  constexpr int kGoodSteps = 20;
  constexpr int kCount = 5000;
  const auto start = [] {
    Rig run = rig("hooks: [check_numerics, {type: clip_grad_norm, max_norm: 1}, adamw]");
    run.add("first", DType::bf16, normal(kCount, 1, DType::bf16));
    run.add("w", DType::bf16, normal(kCount, 2, DType::bf16));
    run.prepare();
    run.write("first.grad", normal(kCount, 3));
    run.write("w.grad", normal(kCount, 4));
    return run;
  };
  Rig clean = start();
  for (int i = 0; i < kGoodSteps; ++i) clean.step();

  Rig run = start();
  const Tensor planted = run.tensor("w.grad").rows(4321, 4322);
  const Tensor nan = run.make(DType::bf16, {1}, {NAN});
  const Tensor one = run.make(DType::bf16, {1}, {1});
  Replayer replayer;
  replayer.capture(run);
  EXPECT_LE(replayer.nodes, 4);

  // The device is held until the host has queued everything, unless launches block.
  std::atomic<bool> queued = is_under_compute_sanitizer();
  const auto hold = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
  ASSERT_CUDA(cudaLaunchHostFunc(replayer.stream, hold, &queued));
  for (int i = 0; i < kGoodSteps; ++i) replayer.launch();
  run.copy(planted, nan, replayer.stream);
  replayer.launch();
  run.copy(planted, one, replayer.stream);
  for (int i = 0; i < 100; ++i) replayer.launch();
  if (!queued) {
    EXPECT_EQ(run.poll().steps, 0);
  }
  queued = true;
  queued.notify_all();

  EXPECT_THAT(fault_of([&] { run.synchronize(replayer.stream); }),
              AllOf(HasSubstr("step 21: 'w.grad'"), HasSubstr("[4321]")));
  for (const char* name : {"first", "w", "w/master", "adamw/w/exp_avg", "adamw/first/step"}) {
    EXPECT_TRUE(run.bytes(name) == clean.bytes(name)) << name;
  }
}

DEVICE_SUITE(GpuMemory, "cuda");

int64_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  cudaMemGetInfo(&free, &total);
  return static_cast<int64_t>(free);
}

// The weights take a sixth of the memory, and so do their gradients; their state would take more
// than all that is left.
TEST_P(GpuMemory, RunningOutInPrepareIsAnErrorAndLeaksNothing) {
  const auto attempt = [] {
    Rig run = rig("hooks: [adam]");
    const Shape shape = {free_bytes() / 12};
    run.add_parameter("w", run.allocate(DType::bf16, shape), run.allocate(DType::bf16, shape));
    EXPECT_THAT(error_of([&] { run.prepare(); }, sw::Error::Kind::internal),
                AllOf(HasSubstr("the hook 'adam'"), HasSubstr("out of memory")));
    EXPECT_THAT(error_of([&] { run.end_step(); }), HasSubstr("make a new runtime"));
  };
  attempt();
  const int64_t before = free_bytes();
  attempt();
  if (!is_under_compute_sanitizer()) {
    EXPECT_EQ(free_bytes(), before);
  }
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_P(GpuMemory, ARuntimeIsDestroyedWithWorkInFlight) {
  constexpr int64_t kCount = 1 << 22;
  Rig owner = rig();
  const Tensor weight = owner.allocate(DType::f32, {kCount});
  const Tensor gradient = owner.make(DType::f32, {kCount}, Values(kCount, 1));
  {
    sw::Runtime run(sw::Config::from_string("hooks: [{type: sgd, lr: 1, momentum: 1e-30}]"));
    run.add_parameter("w", weight, gradient);
    run.prepare();
    const sw::Stream stream = run.create_stream();
    const sw::Graph graph = run.capture([&](sw::Stream on) { run.end_step(on); });
    for (int i = 0; i < 200; ++i) graph.launch(stream);
  }
  EXPECT_EQ(owner.read(weight), Values(kCount, -200));
}

}  // namespace
}  // namespace test
