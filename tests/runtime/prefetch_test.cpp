#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Prefetch);

// The gradient is the batch itself, so the weights remember every draw.
Rig trainer(const std::string& device, bool prefetch) {
  Rig run(device, sw::concat("{prefetch: ", prefetch ? "true" : "false",
                             ", hooks: [sampler, gather, check_numerics, sgd]}"));
  Bytes rows = encode(normal(500 * 4, 1), DType::f32);
  run.add_table("data.x", run.make_table({rows.data(), DType::f32, {500, 4}, sw::Memory::host},
                                         {.gpu_bytes = 1600}));
  run.add_tensor("batch.x", run.make(DType::f32, {8, 4}));
  run.add_tensor("extra", run.make(DType::f32, {1}, {0}));
  run.add_parameter("w", run.make(DType::f32, {8, 4}, Values(32)), run.make(DType::f32, {8, 4}));
  run.prepare();
  return run;
}

void step(Rig& run, sw::Stream stream) {
  for (int micro_batch = 0; micro_batch < 2; ++micro_batch) run.begin_step(stream);
  run.copy(run.tensor("w.grad"), run.tensor("batch.x"), stream);
  run.end_step(stream);
}

TEST_P(Prefetch, ChangesNoBitThroughReplaysHaltsAndCheckpoints) {
  const Scratch scratch;
  std::vector<std::string> seen[2];
  for (const bool prefetch : {false, true}) {
    Rig run = trainer(GetParam(), prefetch);
    const sw::Stream stream = run.create_stream();
    const sw::Graph graph = run.capture([&](sw::Stream on) { step(run, on); });
    const auto go = [&] {
      step(run, stream);
      for (int i = 0; i < 4; ++i) graph.launch(stream);
      run.save(scratch / "now");
      seen[prefetch].push_back(read_file(scratch / "now"));
      seen[prefetch].push_back(as_text(run.bytes("batch.indices")));
    };
    go();
    run.save(scratch / "early");
    run.write("extra", {NAN});
    go();
    EXPECT_THAT(fault_of([&] { run.synchronize(); }), HasSubstr("step 6: 'extra'"));
    run.write("extra", {0});
    run.clear_halt();
    go();
    run.load(scratch / "early");
    go();
    EXPECT_TRUE(seen[prefetch][4] == seen[prefetch][6]);
    EXPECT_FALSE(seen[prefetch][1] == seen[prefetch][3]);
  }
  EXPECT_TRUE(seen[0] == seen[1]);
}

TEST_P(Prefetch, NeedsAHookThatCanRunAhead) {
  EXPECT_THAT(error_of([&] { rig("prefetch: true").prepare(); }), HasSubstr("can run ahead"));
}

}  // namespace
}  // namespace test
