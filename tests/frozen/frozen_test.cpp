// What was built or stored with the first version of each format must keep working.
#include <stepwell/safetensors.hpp>

#include "apps/workspace.hpp"

namespace test {
namespace {

DEVICE_SUITE(FrozenPlugin, "cpu");

TEST_P(FrozenPlugin, OfAbiOneStillRuns) {
  Rig run = rig("{plugins: ['" + fixture("abi_1") +
                "'], hooks: [{type: clip_grad_norm, max_norm: 1}, frozen]}");
  run.add("w", DType::f32, {1, 1});
  run.prepare();
  run.step({3, 4});
  run.step({NAN, 0});
  run.step({0.5, 0});
  EXPECT_TRUE(are_close(run.read("w"), {-0.1, 0.2}, 1e-5));
  EXPECT_EQ(run.read("frozen/largest"), Values{0.5});
  EXPECT_THAT(log, HasSubstr("step 3: 'w': after 1 updates"));
  const Tensor scaled = run.make(DType::f32, {2});
  run.plan("frozen_scale", {run.make(DType::f32, {2}, {1, 2})}, {scaled}, "factor: 3").enqueue();
  EXPECT_EQ(run.read(scaled), (Values{3, 6}));
}

ON_EACH_DEVICE(FrozenRun);

std::map<std::string, std::string> tensors_in(const fs::path& file) {
  const std::string bytes = read_file(file);
  std::map<std::string, std::string> tensors;
  for (const sw::StoredTensor& each : sw::list_safetensors(file))
    tensors[each.name] = each.describe() + bytes.substr(each.begin, each.end - each.begin);
  return tensors;
}

TEST_P(FrozenRun, OfFormatOneOpensWhole) {
  const Workspace space(GetParam());
  fs::copy(build_folder() / "fixtures/format_1", space / "old");
  const std::string device = "device=" + GetParam();
  EXPECT_THAT(space.run({"predict", "old", "old/train.csv", "--device", GetParam()}),
              Exits(0, "accuracy 1.0000: 12 of 12"));
  EXPECT_THAT(space.run({"report", "old"}), Exits(0, "report.html"));

  // A run that has no step left to take saves just what it loaded.
  ASSERT_THAT(space.run({"train", "old/config.yaml", "--set", device, "--output", "copy",
                         "--resume", "--from", "old/checkpoint.safetensors"}),
              Exits(0, "after step 20"));
  EXPECT_TRUE(tensors_in(space / "copy/checkpoint.safetensors") ==
              tensors_in(space / "old/checkpoint.safetensors"));

  const std::string rows = space.read("old/metrics.jsonl");
  fs::copy(space / "old", space / "longer");
  ASSERT_THAT(space.run({"train", "longer/config.yaml", "--set", device, "--resume", "--set",
                         "train.steps=25"}),
              Exits(0, "step 25/25"));
  EXPECT_THAT(space.read("longer/metrics.jsonl"), testing::StartsWith(rows + "{\"step\":21,"));
  EXPECT_THAT(space.run({"compare", "old", "longer"}), Exits(0, "20"));
}

}  // namespace
}  // namespace test
