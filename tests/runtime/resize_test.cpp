#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Resizing);

Rig trained(Rig run, DType dtype = DType::f32) {
  run.add_parameter("w", run.make(dtype, {3, 2}, Values(6, 1)), run.make(dtype, {3, 2}));
  run.add("other", dtype, {1});
  run.prepare();
  run.step({1, 2, 3, 4, 5, 6});
  return run;
}

sw::Resize change(Rig& run, const Values& sources) {
  const DType dtype = run.tensor("w").dtype();
  const Shape shape = {std::ssize(sources), 2};
  return {"w", run.make(dtype, shape, Values(2 * sources.size())), run.make(dtype, shape),
          run.make(DType::i64, {shape[0]}, sources)};
}

TEST_P(Resizing, StateFollowsItsRowsAsTheyGrowAndShrink) {
  const Scratch scratch;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    Rig run =
        trained(rig("hooks: [check_numerics, {type: sgd, lr: 1, momentum: 0.5}, ema]"), dtype);
    run.resize({change(run, {2, -1, 0, 2})});
    EXPECT_EQ(run.read("sgd/w/momentum_buffer"), (Values{5, 6, 0, 0, 1, 2, 5, 6}));
    EXPECT_EQ(run.step(Values(8, 1)).updates, 2);
    EXPECT_EQ(run.read("w"), (Values{-3.5, -4, -1, -1, -1.5, -2, -3.5, -4}));
    EXPECT_EQ(run.statistics("w").count, 8);

    run.resize({change(run, {2})});
    run.save(scratch / "state");
    run.step({0, 0});
    EXPECT_EQ(run.read("w"), (Values{-0.75, -1}));
    run.load(scratch / "state");
    EXPECT_EQ(run.read("sgd/w/momentum_buffer"), (Values{1.5, 2}));
  }
}

TEST_P(Resizing, ARefusedChangeLeavesTheRunAsItWas) {
  Rig run = trained(rig("hooks: [adam]"));
  const sw::Graph graph = run.capture([&](sw::Stream on) { run.end_step(on); });
  EXPECT_THAT(error_of([&] { run.resize({change(run, {0, 3})}); }), HasSubstr("3 at position 1"));
  graph.launch();
  EXPECT_EQ(run.synchronize().updates, 2);
  run.resize({change(run, {0})});
  EXPECT_THAT(error_of([&] { graph.launch(); }), HasSubstr("capture it again"));

  Rig compact = trained(rig("hooks: [{type: adam, state: compact}]"));
  EXPECT_THAT(error_of([&] { compact.resize({change(compact, {0})}); }),
              HasSubstr("kept in blocks"));
  EXPECT_EQ(compact.step().updates, 2);
}

}  // namespace
}  // namespace test
