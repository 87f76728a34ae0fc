#include <future>
#include <numeric>
#include <thread>

#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Threads);

Rig prepared(Rig run) {
  run.add("w", DType::bf16, normal(5000, 1, DType::bf16));
  run.add_table("data.x", run.make(DType::f32, {100}, normal(100, 2, DType::f32)));
  run.prepare();
  run.write("w.grad", normal(5000, 3));
  return run;
}

constexpr const char* kYaml =
    "{prefetch: true, hooks: [{type: sampler, batch_size: 8}, gather, check_numerics, adam]}";

sw::Graph capture_step(Rig& run, const std::function<void()>& midway = [] {}) {
  return run.capture([&run, midway](sw::Stream stream) {
    run.begin_step(stream);
    midway();
    run.end_step(stream);
  });
}

TEST_P(Threads, OneRuntimeCapturesWhileAnotherStartsRunsWaitsAndEnds) {
  constexpr int kSteps = 30;
  const auto train = [&](bool recaptures) {
    Rig run = prepared(rig(kYaml));
    const sw::Stream stream = run.create_stream();
    for (int i = 0; i < kSteps; ++i) {
      if (recaptures) {
        capture_step(run, [] {
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }).launch(stream);
      } else {
        run.begin_step(stream);
        run.end_step(stream);
        run.synchronize();
      }
    }
    EXPECT_EQ(run.synchronize(stream).updates, kSteps);
    return std::pair(run.bytes("w"), run.bytes("batch.x"));
  };
  const auto alone = train(false);
  auto capturing = std::async(std::launch::async, train, true);
  do {
    EXPECT_TRUE(train(false) == alone);
  } while (capturing.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
  EXPECT_TRUE(capturing.get() == alone);
}

TEST_P(Threads, AnotherThreadDrainsEveryRecordInOrder) {
  constexpr int kSteps = 500;
  Rig run = prepared(rig(kYaml));
  const Tensor activation = run.make(DType::f32, {4}, {1, 2, 3, 4});
  const sw::Stream stream = run.create_stream();
  std::vector<int64_t> seen;
  run.on_step([&](const sw::StepRecord& record) { seen.push_back(record.step); });
  {
    const std::jthread drainer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        run.poll();
        std::this_thread::yield();
      }
    });
    for (int i = 0; i < kSteps; ++i) {
      run.begin_step(stream);
      run.probe("layer", sw::concat(i % 50), activation, stream);
      run.end_step(stream);
    }
    run.synchronize(stream);
  }
  std::vector<int64_t> expected(kSteps);
  std::ranges::iota(expected, 1);
  EXPECT_EQ(seen, expected);
}

TEST_P(Threads, AnExceptionInACaptureLeavesTheRuntimeAsItWas) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU calls a graph's function only when it is launched";
  Rig clean = prepared(rig(kYaml));
  Rig run = prepared(rig(kYaml));
  EXPECT_THROW(capture_step(run, [] { throw std::logic_error("the model"); }), std::logic_error);
  EXPECT_THAT(error_of([&] { capture_step(run, [&] { run.synchronize(); }); }),
              HasSubstr("cannot be captured"));
  capture_step(run).launch();
  EXPECT_EQ(run.synchronize().updates, clean.step().updates);
  for (const char* name : {"w", "batch.x"}) EXPECT_TRUE(run.bytes(name) == clean.bytes(name));
}

}  // namespace
}  // namespace test
