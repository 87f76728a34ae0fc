#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

using sw::Option;

constexpr std::array kSchema = {
    Option::integer("steps", "5", "").at_least(1), Option::number("lr", "0.5", ""),
    Option::path("file", Option::kOptional, ""), Option::flag("on", "false", ""),
    Option::integer("inner.sizes", "[]", "").list()};

class Yaml : public testing::Test {
 protected:
  sw::Config load(const std::string& text) {
    return sw::Config::from_file(scratch.write("run.yaml", text));
  }
  sw::Section read(const std::string& text) { return load(text).section("train", kSchema); }
  std::string refusal(const std::string& text) {
    return error_of([&] {
      sw::Config config = load(text);
      config.section("train", kSchema);
      const sw::Runtime runtime(config);
    });
  }

  Scratch scratch;
};

TEST_F(Yaml, AKeyTwiceNamesBothLines) {
  EXPECT_THAT(refusal("train:\n  lr: 1\n  steps: 2\n  lr: 3\n"),
              HasSubstr("run.yaml:4: 'lr' is given twice, on lines 2 and 4"));
}

TEST_F(Yaml, WholeNumbersAreReadAsPeopleWriteThem) {
  for (const std::string text : {"1e3", "1_000", "+1000", "1000.0", "01000", "'1000'"}) {
    EXPECT_EQ(read("train: {steps: " + text + "}")["steps"].integer(), 1000) << text;
  }
  EXPECT_EQ(sw::Runtime(load("seed: 010")).seed(), 10);
  EXPECT_EQ(sw::Runtime(load("seed: 9007199254740993")).seed(), 9007199254740993);
  EXPECT_THAT(refusal("train: {steps: 1.5}"), HasSubstr("must be a whole number"));
  EXPECT_THAT(refusal("train: {steps: 0}"), HasSubstr("from 1, not '0'"));
}

TEST_F(Yaml, ABadOrMissingValueNamesFileLineAndKey) {
  EXPECT_THAT(refusal("train:\n  lr: 1e-3x\n"),
              AllOf(HasSubstr("run.yaml:2: 'lr'"), HasSubstr("not '1e-3x'")));
  EXPECT_THAT(refusal("train:\n  lr:\n  steps: 1\n"),
              AllOf(HasSubstr("run.yaml:2: 'lr'"), HasSubstr("no value")));
  for (const std::string value : {"nan", "inf", "1e999", "0,5", "[1]", "{a: 1}"}) {
    EXPECT_THAT(refusal("train:\n  lr: " + value), HasSubstr("run.yaml:2: 'lr'")) << value;
  }
}

TEST_F(Yaml, MergeKeysAreMerged) {
  const sw::Section train = read(
      "model: &first {lr: 2, steps: 3}\ndata: &second {lr: 9, on: yes}\n"
      "train: {steps: 7, <<: [*first, *second]}\n");
  EXPECT_EQ(train["lr"].number(), 2);
  EXPECT_EQ(train["steps"].integer(), 7);
  EXPECT_TRUE(train["on"].flag());
}

TEST_F(Yaml, ASecondDocumentIsRefused) {
  EXPECT_THAT(refusal("seed: 1\n---\nseed: 2\n"), HasSubstr("run.yaml:3: a second document"));
  EXPECT_EQ(read("---\ntrain: {steps: 2}\n---\n")["steps"].integer(), 2);
}

TEST_F(Yaml, CyclesBombsAndDepthAreRefusedByTheirLimit) {
  EXPECT_THAT(refusal("a: &a [*a]"), HasSubstr("limit of 32 levels"));
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    bomb += sw::concat("a", level, ": &a", level, " [");
    for (int i = 0; i < 10; ++i) bomb += sw::concat("*a", level - 1, ",");
    bomb += "]\n";
  }
  EXPECT_THAT(refusal(bomb), HasSubstr("limit of 100000 values"));
  EXPECT_THAT(refusal("a: " + std::string(500, '[') + std::string(500, ']')),
              HasSubstr("limit of 32 levels"));
  EXPECT_THAT(refusal(std::string(2 << 20, '#')), HasSubstr("limit of 1 MiB"));
}

TEST_F(Yaml, SetChangesOneUseOfAnAlias) {
  sw::Config config = load("model: &shared {lr: 2}\ntrain: *shared\n");
  config.set("train.lr", "3");
  EXPECT_EQ(config.section("train", kSchema)["lr"].number(), 3);
  EXPECT_EQ(config.section("model", kSchema)["lr"].number(), 2);
}

TEST_F(Yaml, SetReachesHooksByNameAndReplacesLists) {
  sw::Config config = load("hooks: [adamw, {type: adam, name: other, schedule: cosine}]");
  config.set("hooks.adamw.lr", "0.125");
  config.set("hooks.other.betas", "[0.25, 0.75]");
  config.set("hooks.other.schedule.steps", "77");
  config.set("train.inner.sizes", "[4, 5]");
  EXPECT_THAT(config.section("train", kSchema)["inner.sizes"].integers(),
              testing::ElementsAre(4, 5));
  EXPECT_THAT(sw::Runtime(config).resolved_config(),
              AllOf(HasSubstr("lr: 0.125"), HasSubstr("betas: [0.25, 0.75]"),
                    HasSubstr("type: cosine\n      steps: 77")));
  EXPECT_THAT(error_of([&] { config.set("hooks.adamww.lr", "1"); }),
              HasSubstr("did you mean 'adamw'?"));
  config.set("hooks.adamw.lr", "fast");
  EXPECT_THAT(error_of([&] { sw::Runtime{config}; }), HasSubstr("--set hooks.adamw.lr: 'lr'"));
}

TEST_F(Yaml, PathsAreRelativeToWhereTheyWereWritten) {
  sw::Config config = load("train: {file: data/x.npy}");
  EXPECT_EQ(config.section("train", kSchema)["file"].string(), scratch / "data/x.npy");
  config.set("train.file", "data/x.npy");
  EXPECT_EQ(config.section("train", kSchema)["file"].string(), fs::current_path() / "data/x.npy");
}

TEST_F(Yaml, AMisspeltNameGetsItsLineAndTheNearestValidOne) {
  const auto hint = [](const char* place, const char* name) {
    return AllOf(HasSubstr(place), HasSubstr(sw::concat("did you mean '", name, "'?")));
  };
  EXPECT_THAT(refusal("seed: 1\ndevcie: cpu\n"), hint("run.yaml:2", "device"));
  EXPECT_THAT(refusal("seed: 1\ntrian: {}\n"), hint("run.yaml:2", "train"));
  EXPECT_THAT(refusal("hooks:\n  - sampler\n  - type: clip_grad_nrom\n"),
              hint("run.yaml:3", "clip_grad_norm"));
  EXPECT_THAT(refusal("hooks:\n  - type: adamw\n    weight_decya: 1\n"),
              hint("run.yaml:3", "weight_decay"));
  EXPECT_THAT(refusal("hooks:\n  - type: adamw\n    schedule:\n      warmpu: 1\n"),
              hint("run.yaml:4", "warmup"));
  EXPECT_THAT(refusal("hooks:\n  - {type: adamw, schedule: {type: cosin}}\n"),
              hint("run.yaml:2", "cosine"));
}

TEST_F(Yaml, OtherMistakesSayWhatIsWrong) {
  EXPECT_THAT(refusal("hooks: [clip_grad_norm]"), HasSubstr("needs 'max_norm'"));
  EXPECT_THAT(refusal("hooks: [adamw, adamw]"), HasSubstr("two hooks are named 'adamw'"));
  EXPECT_THAT(refusal("hooks: [{lr: 1}]"), HasSubstr("a hook needs a 'type'"));
  EXPECT_THAT(refusal("hooks: [{type: adam, betas: [0.9, 1]}]"), HasSubstr("to below 1"));
  EXPECT_THAT(refusal("device: gpu"), HasSubstr("auto, cpu, cuda or cuda:N"));
  EXPECT_THAT(refusal("device: cuda:99"), HasSubstr("cannot use the device 'cuda:99'"));
  EXPECT_THAT(refusal("train:\n\tsteps: 1\n\tlr: 2\n"), HasSubstr("indents with a tab"));
  EXPECT_THAT(refusal("device: cpu\nseed:\u00a01\nthreads: 1\n"), HasSubstr("non-breaking space"));
  EXPECT_THAT(refusal("seed: [1\n"), HasSubstr("not valid YAML"));
  EXPECT_THAT(error_of([&] { sw::Config::from_file(scratch / "none.yaml"); }),
              AllOf(HasSubstr("none.yaml: No such file"), HasSubstr("check the path")));
}

TEST_F(Yaml, LineEndsAndEncodingsChangeNothing) {
  const std::string text = "train:\r\n  steps: 9 \r\n";
  std::string wide = "\xff\xfe";
  for (const char c : text) wide += std::string{c, '\0'};
  EXPECT_EQ(read("\xef\xbb\xbf" + text)["steps"].integer(), 9);
  EXPECT_EQ(read("# A comment\rtrain:\r  steps: 9\r")["steps"].integer(), 9);
  EXPECT_EQ(read("train:\n# Among other line ends\r  steps: 9\n")["steps"].integer(), 9);
  EXPECT_EQ(read(wide)["steps"].integer(), 9);
}

TEST_F(Yaml, TheResolvedConfigReadsBackAsItself) {
  const std::string resolved =
      sw::Runtime(
          load("hooks: [{type: adamw, name: 'a: b', params: ['*.x', 'null', \"a\\rb\"]}, sampler]"))
          .resolved_config();
  EXPECT_THAT(resolved, HasSubstr("weight_decay: 0.01"));
  EXPECT_EQ(sw::Runtime(load(resolved)).resolved_config(), resolved);
}

TEST_F(Yaml, OnlyACommentMayBeInAnotherEncoding) {
  EXPECT_EQ(read("# Caf\xe9\ntrain: {file: caf\u00e9}")["file"].string(), scratch / "caf\u00e9");
  EXPECT_THAT(refusal("train:\n  file: caf\xe9\n"), HasSubstr("run.yaml:2: this is not UTF-8"));
  // Written first in a file, this key would pass for the mark of UTF-16.
  EXPECT_THAT(refusal("\n\xfe\xff: 1\n"), HasSubstr("run.yaml:2: this is not UTF-8"));
}

TEST_F(Yaml, TheResolvedConfigKeepsAPathThatIsNotUtf8) {
  fs::create_directory(scratch / "caf\xe9 #1");
  sw::Config config =
      sw::Config::from_file(scratch.write("caf\xe9 #1/run.yaml", "train: {file: x.npy}"));
  config.section("train", kSchema);
  EXPECT_EQ(read(sw::Runtime(config).resolved_config())["file"].string(),
            scratch / "caf\xe9 #1/x.npy");
  EXPECT_THAT(refusal("train: {file: !!binary '?'}"), HasSubstr("run.yaml:1: !!binary needs"));
  EXPECT_THAT(refusal("train: {file: !!binary YQBi}"), HasSubstr("holds a zero byte"));
}

}  // namespace
}  // namespace test
