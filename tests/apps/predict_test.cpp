#include "apps/workspace.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Predict);

// The kind is the larger of two measures, which are on scales far apart.
std::string table(const char* first_kind = "tall") {
  std::string text = "id,kind,height,weight\n";
  const Values values = normal(800, 1);
  for (int i = 0; i < 800; i += 2) {
    text += sw::concat("n", i, ",", values[i] > values[i + 1] ? first_kind : "\"wide, very\"", ",",
                       values[i] / 100, ",", 5000 + 1000 * values[i + 1], "\n");
  }
  return text;
}

void write_job(const Workspace& space, const std::string& device) {
  space.write("pets.csv", table());
  space.write("configs/run.yaml", "device: " + device + R"(
hooks: [sampler, gather, {type: adam, lr: 1e-2}]
data: {train: {file: ../pets.csv, label_column: kind}, ignore_columns: id, standardize: true, holdout: 0.2}
model: {hidden: [16]}
train: {steps: 300, batch_size: 32, checkpoint_every: 100, eval_every: 70}
)");
}

TEST_P(Predict, GivesTheUsersLabelsForColumnsInAnyOrder) {
  const Workspace space(GetParam());
  write_job(space, GetParam());
  ASSERT_THAT(space.train("run"), Exits(0, "step 280: test accuracy"));
  EXPECT_GT(space.summary("run")["test_accuracy"], 0.95);
  fs::remove(space / "pets.csv");
  const auto predict = [&](const std::string& text) {
    space.write("new.csv", text);
    return space.run({"predict", "run", "new.csv", "--device", GetParam()});
  };

  const Outcome named = predict("weight;height\n3000;0,02\n7000;-0,02\n");
  EXPECT_THAT(named.output, testing::MatchesRegex("label,p.tall.,\"p.wide, very.\"\n"
                                                  "tall,(1.0|0.9)[0-9]+,0.0[0-9]+\n"
                                                  "\"wide, very\",0.0[0-9]+,(1.0|0.9)[0-9]+\n"));
  EXPECT_EQ(predict("0.02,3000\n-0.02,7000\n").output, named.output);
  EXPECT_EQ(predict("height,weight,kind\n0.02,3000,\n-0.02,7000,\n").output, named.output);
  EXPECT_THAT(predict("kind,height,weight\ntall,0.02,3000\ntall,-0.02,7000\n"),
              Exits(0, "accuracy 0.5000: 1 of 2"));
  EXPECT_THAT(predict("height,mass\n1,2\n"), Exits(2, "new.csv has no column 'weight'"));

  std::string damaged = space.read("run/checkpoint.safetensors");
  damaged.back() ^= 1;
  space.write("run/checkpoint.safetensors", damaged);
  EXPECT_THAT(predict("1,2\n"), Exits(2, "is corrupt"));
}

TEST_P(Predict, TestsLeaveTrainingAloneAndAChangedMapIsNotResumed) {
  const Workspace space(GetParam());
  write_job(space, GetParam());
  ASSERT_THAT(space.train("tested"), Exits(0, ""));
  ASSERT_THAT(space.train("plain", {"--set", "train.eval_every=0"}), Exits(0, ""));
  const std::string checkpoint = space.read("plain/checkpoint.safetensors");
  EXPECT_TRUE(space.read("tested/checkpoint.safetensors") == checkpoint);
  EXPECT_EQ(std::ranges::count(space.read("tested/tests.jsonl"), '\n'), 4);
  ASSERT_THAT(space.train("at_end", {"--set", "train.eval_every=300"}), Exits(0, "300: test acc"));
  EXPECT_EQ(space.summary("at_end")["test_accuracy"], space.summary("plain")["test_accuracy"]);

  EXPECT_THAT(space.train("plain", {"--resume", "--set", "data.standardize=false"}),
              Exits(2, "other means and deviations"));
  space.write("pets.csv", table("high"));
  EXPECT_THAT(space.train("plain", {"--resume"}),
              Exits(2, "the label 'tall' at position 0, and the data now has 'high'"));
  EXPECT_TRUE(space.read("plain/checkpoint.safetensors") == checkpoint);
}

}  // namespace
}  // namespace test
