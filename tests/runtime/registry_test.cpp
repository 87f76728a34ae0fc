#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

std::string listing(const std::string& plugin) { return "plugins: ['" + plugin + "']\n"; }

std::string refusal(const std::string& yaml) {
  return error_of([&] { Rig("cpu", yaml); });
}

TEST(Plugins, EachKindOfBadFileSaysWhatToDo) {
  const Scratch scratch;
  EXPECT_THAT(refusal(listing(scratch / "gone.so")), HasSubstr("gone.so does not exist; build it"));
  EXPECT_THAT(refusal(listing(scratch.write("text.so", "hello"))),
              AllOf(HasSubstr("text.so cannot be loaded"), HasSubstr("stepwell_add_plugin")));
  EXPECT_THAT(refusal(listing(fixture("not_a_plugin"))),
              AllOf(HasSubstr("is not a Stepwell plugin"), HasSubstr("STEPWELL_PLUGIN")));
  EXPECT_THAT(refusal(listing(fixture("other_abi"))),
              AllOf(HasSubstr("ABI version 99"), HasSubstr("rebuild it")));
}

TEST(Plugins, AMissListsWhatIsRegistered) {
  Rig rig("cpu", "");
  const Tensor indices = rig.allocate(DType::i64, {1, 1});
  EXPECT_THAT(
      error_of([&] { rig.plan("multinomial", {rig.allocate(DType::i8, {1, 4})}, {indices}); }),
      AllOf(HasSubstr("'multinomial' for i8 on cpu"), HasSubstr("cpu/f32"),
            HasSubstr("Convert the tensor")));
  EXPECT_THAT(error_of([&] { rig.plan("multinominal", {indices}, {indices}); }),
              HasSubstr("did you mean 'multinomial'?"));
}

TEST(Plugins, AClashIsAnErrorUnlessTheConfigPicks) {
  const std::string with_rival = listing(fixture("rival"));
  EXPECT_THAT(refusal(with_rival),
              AllOf(HasSubstr("'gather_rows' for f32 on cpu"), HasSubstr("prefer: [rival]")));
  const auto gathered = [&](const std::string& winner) {
    Rig rig("cpu", with_rival + "prefer: " + winner);
    const Tensor output = rig.make(DType::f32, {1});
    rig.plan("gather_rows", {rig.make(DType::f32, {1}, {7}), rig.make(DType::i64, {1}, {0})},
             {output})
        .enqueue();
    return rig.read(output)[0];
  };
  EXPECT_EQ(gathered("rival"), 42);
  EXPECT_EQ(gathered("gather"), 7);
}

TEST(Plugins, AreFoundBesideTheConfigAndInTheEnvironment) {
  const Scratch scratch;
  const fs::path file = scratch.write("run.yaml", "plugins: [mine]\nhooks: [thirds]\n");
  fs::create_directory(scratch / "mine");
  fs::copy(fixture("helpers"), scratch / "mine/helpers.so");
  EXPECT_THAT(sw::Runtime(sw::Config::from_file(file)).describe_plugins(),
              HasSubstr(scratch / "mine/helpers.so"));

  EXPECT_THAT(refusal("hooks: [thirds]"), HasSubstr("unknown hook 'thirds'"));
  setenv("STEPWELL_PLUGIN_PATH", (":" + (scratch / "mine").string()).c_str(), 1);
  EXPECT_THAT(Rig("cpu", "").describe_plugins(), HasSubstr("thirds"));
  setenv("STEPWELL_PLUGIN_PATH", ".", 1);
  EXPECT_THAT(refusal(""), HasSubstr("use an absolute path"));
  unsetenv("STEPWELL_PLUGIN_PATH");
}

}  // namespace
}  // namespace test
