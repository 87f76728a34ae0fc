#include <sys/fsuid.h>
#include <unistd.h>

#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Checkpoint);

constexpr int kCount = 1003;

std::string hooks(const std::string& optimizer) {
  return "hooks: [{type: sampler, batch_size: 8, rows: 1000}, check_numerics, skip_spikes, ema, "
         "{type: loss_scale, scale: 4, growth_interval: 3}, "
         "{schedule: {type: cosine, steps: 20}, name: opt, type: " +
         optimizer + "}]";
}

Rig start(const std::string& device, const std::string& optimizer = "adamw",
          DType dtype = DType::bf16) {
  Rig run(device, hooks(optimizer));
  run.add("w", dtype, normal(kCount, 1, dtype));
  run.add_state("mine", run.make(DType::i32, {2}, {0, 0}));
  run.add_metric("loss", run.make(DType::f32, {}, {1}));
  run.prepare();
  return run;
}

void advance(Rig& run, int steps) {
  for (int i = 0; i < steps; ++i) run.step(normal(kCount, 100 + run.synchronize().steps));
}

// A run's whole state.
std::string saved(Rig& run) {
  const Scratch scratch;
  run.save(scratch / "state");
  return read_file(scratch / "state");
}

TEST_P(Checkpoint, AResumedRunHasTheSameBits) {
  const Scratch scratch;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const std::string optimizer : {"adamw", "adamw, state: bf16", "adamw, state: compact",
                                        "lamb", "sgd, momentum: 0.9, stochastic_rounding: true"}) {
      Rig whole = start(GetParam(), optimizer, dtype);
      advance(whole, 4);
      whole.write("mine", {5, 6});
      whole.save(scratch / "state", {{"note", "a \"line\"\n"}});
      advance(whole, 4);

      Rig resumed = start(GetParam(), optimizer, dtype);
      EXPECT_EQ(resumed.load(scratch / "state"), (sw::Metadata{{"note", "a \"line\"\n"}}));
      EXPECT_EQ(resumed.poll().steps, 4);
      advance(resumed, 4);
      EXPECT_TRUE(saved(resumed) == saved(whole)) << optimizer << " " << dtype;
      EXPECT_EQ(resumed.read("batch.indices"), whole.read("batch.indices"));
      EXPECT_EQ(resumed.read("mine"), (Values{5, 6}));
    }
  }
}

TEST_P(Checkpoint, LoadsOnTheCpuAndBack) {
  const Scratch scratch;
  Rig here = start(GetParam());
  advance(here, 3);
  here.save(scratch / "here");
  Rig cpu = start("cpu");
  cpu.load(scratch / "here");
  cpu.save(scratch / "cpu");
  Rig back = start(GetParam());
  back.load(scratch / "cpu");
  EXPECT_TRUE(saved(back) == saved(here));
  advance(cpu, 1);
  advance(here, 1);
  EXPECT_EQ(cpu.read("batch.indices"), here.read("batch.indices"));
  EXPECT_TRUE(are_close(cpu.read("opt/w/exp_avg"), here.read("opt/w/exp_avg"), 1e-6, 1e-7));
}

TEST_P(Checkpoint, ABadFileIsRefusedByNameAndChangesNothing) {
  const Scratch scratch;
  Rig source = start(GetParam());
  advance(source, 2);
  const std::string good = saved(source);
  const auto changed = [&](size_t at, char to) { return std::string(good).replace(at, 1, 1, to); };
  Rig in_f32 = start(GetParam(), "adamw", DType::f32);
  Rig compact = start(GetParam(), "adamw, state: compact");
  Rig empty = rig();
  empty.prepare();

  Rig run = start(GetParam());
  advance(run, 1);
  const std::string before = saved(run);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "truncated"},
      {good.substr(0, 100), "truncated"},
      {good.substr(0, good.size() - 1), "truncated"},
      {good + "x", "too long"},
      {changed(good.size() - 9, static_cast<char>(~good[good.size() - 9])), "corrupt"},
      {changed(good.find("updates") + 10, '7'), "corrupt"},
      {changed(good.find("stepwell.version") + 19, '9'), "format version 9"},
      {std::string(64, '\x7f'), "limit of 100000000 bytes"},
      {safetensors("{}", ""), "not a Stepwell checkpoint"},
      {safetensors("{\"a\": 1}", ""), "not a valid safetensors file"},
      {saved(in_f32), "'w' is bf16 [1003] here, and F32 [1003] in the file"},
      {saved(compact), "does not match this run"},
      {saved(empty), "it has no 'w'"}};
  for (const auto& each : cases) {
    EXPECT_THAT(error_of([&] { run.load(scratch.write("bad.safetensors", each.first)); }),
                AllOf(HasSubstr("bad.safetensors"), HasSubstr(each.second)));
    EXPECT_TRUE(saved(run) == before) << each.second;
  }
  EXPECT_THAT(error_of([&] { empty.load(scratch.write("more", good)); }),
              HasSubstr("there is no parameter 'w'"));
}

TEST_P(Checkpoint, ASaveIntoAReadOnlyFolderLeavesTheOldFile) {
  constexpr uid_t kNobody = 65534;
  const Scratch scratch;
  Rig run = start(GetParam());
  const fs::path file = scratch.write("state", "old");
  fs::permissions(scratch.path, fs::perms::owner_write, fs::perm_options::remove);
  setfsuid(kNobody);  // Root could write there all the same. For other users, this does nothing.
  const std::string error = error_of([&] { run.save(file); }, sw::Error::Kind::internal);
  setfsuid(geteuid());
  fs::permissions(scratch.path, fs::perms::owner_all);
  EXPECT_THAT(error, HasSubstr("cannot write " + file.string() + ": Permission denied"));
  EXPECT_EQ(read_file(file), "old");
}

TEST_P(Checkpoint, AfterAHaltItDrawsTheBatchThatFailed) {
  const Scratch scratch;
  Rig run = start(GetParam());
  advance(run, 2);
  const std::string before = saved(run);
  run.write("loss", {NAN});
  for (int i = 0; i < 3; ++i) {
    run.begin_step();
    run.end_step();
  }
  EXPECT_THAT(fault_of([&] { run.synchronize(); }), HasSubstr("step 3: 'loss'"));
  const Values failed = run.read("batch.indices");
  EXPECT_TRUE(saved(run) == before);

  run.write("loss", {1});
  run.load(scratch.write("state", before));
  advance(run, 1);
  EXPECT_EQ(run.read("batch.indices"), failed);
}

TEST_P(Checkpoint, TheConfigSuppliesHyperparametersAndNewHooksStartFresh) {
  const Scratch scratch;
  Rig first = start(GetParam());
  advance(first, 2);
  first.save(scratch / "state");

  Rig slower = start(GetParam(), "adamw, lr: 0");
  slower.load(scratch / "state");
  EXPECT_THAT(log, HasSubstr("hooks/opt/lr was \"0.001\", and is now \"0\""));
  advance(slower, 1);
  EXPECT_EQ(slower.bytes("w"), first.bytes("w"));

  Rig other = start(GetParam(), "lion");
  advance(other, 1);
  other.load(scratch / "state");
  EXPECT_THAT(other.read("opt/w/exp_avg"), testing::Each(0));
  EXPECT_EQ(other.bytes("w/master"), first.bytes("w/master"));
  EXPECT_THAT(log, HasSubstr("start fresh"));
}

TEST_P(Checkpoint, TensorsAreStoredInLogicalOrder) {
  const Scratch scratch;
  const auto with_strides = [](const Shape& strides, const std::string& state) {
    Rig run = rig("hooks: [{type: adam, state: " + state + "}]");
    const auto view = [&] {
      return Tensor(run.make(DType::f32, {6}, {1, 2, 3, 4, 5, 6}).data(), DType::f32, {2, 3},
                    run.device(), strides);
    };
    run.add_parameter("w", view(), view());
    run.prepare();
    return run;
  };
  Rig transposed = with_strides({1, 2}, "full");
  transposed.step();
  transposed.save(scratch / "state");
  Rig plain = with_strides({3, 1}, "full");
  plain.load(scratch / "state");
  EXPECT_TRUE(are_close(plain.read("adam/w/exp_avg"), {0.1, 0.3, 0.5, 0.2, 0.4, 0.6}, 1e-6));
  Rig again = with_strides({1, 2}, "full");
  again.load(scratch / "state");
  EXPECT_EQ(again.bytes("w"), transposed.bytes("w"));

  with_strides({1, 2}, "compact").save(scratch / "state");
  EXPECT_THAT(error_of([&] { with_strides({3, 1}, "compact").load(scratch / "state"); }),
              HasSubstr("another memory order"));
}

TEST_P(Checkpoint, PretrainedWeightsAreConvertedAndUnmatchedNamesListed) {
  const Scratch scratch;
  const fs::path file = scratch.write(
      "plain", safetensors(R"({"w": {"dtype": "F64", "shape": [2], "data_offsets": [0, 16]},
                               "head": {"dtype": "U32", "shape": [1], "data_offsets": [16, 20]}})",
                           as_text(encode({1.5, -0.1}, DType::f64)) + "abcd"));
  Rig run = rig("hooks: [adam]");
  run.add("w", DType::bf16, {1, 1});
  run.add("extra", DType::f32, {7});
  run.prepare();
  run.step({1, 1});
  const sw::UnmatchedNames unmatched = run.load_weights(file);
  EXPECT_EQ(run.read("w"), rounded({1.5, -0.1}, DType::bf16));
  EXPECT_THAT(run.read("w/master"), testing::Each(0));
  EXPECT_THAT(unmatched.only_in_file, testing::ElementsAre("head"));
  EXPECT_THAT(unmatched.only_in_model, testing::ElementsAre("extra"));

  Rig longer = rig("hooks: [adam]");
  longer.add("w", DType::f32, {1, 1, 1});
  longer.prepare();
  EXPECT_THAT(error_of([&] { longer.load_weights(file); }),
              HasSubstr("'w', which is f32 [3], from F64 [2]"));
}

TEST_P(Checkpoint, StateIsResetByPattern) {
  Rig run = rig("hooks: [adam]");
  run.add("w", DType::bf16, {1});
  run.add("other", DType::f32, {1});
  run.prepare();
  run.step({1});
  const Bytes master = run.bytes("w/master");
  run.reset_state("w*");
  EXPECT_EQ(run.read("adam/w/exp_avg")[0], 0);
  EXPECT_EQ(run.read("adam/w/step")[0], 0);
  EXPECT_EQ(run.read("adam/other/step")[0], 1);
  EXPECT_EQ(run.bytes("w/master"), master);
  EXPECT_THAT(error_of([&] { run.reset_state("x*"); }), HasSubstr("matches no parameter"));
}

}  // namespace
}  // namespace test
