#include <stepwell/run_folder.hpp>

#include "apps/workspace.hpp"

namespace test {
namespace {

using nlohmann::json;

TEST(CheckCommand, GivesEachTensorsStatisticsAndExitsWithThreeForANan) {
  const Workspace space("cpu");
  space.write("two.safetensors",
              safetensors(R"({"<b>\nx": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
                              "ids": {"dtype": "I16", "shape": [2], "data_offsets": [8, 12]},
                              "none": {"dtype": "F32", "shape": [0], "data_offsets": [12, 12]}})",
                          as_text(encode({1, NAN, 0, 5}, DType::bf16)) +
                              as_text(encode({-3, 7}, DType::i16))));
  EXPECT_THAT(space.run({"check", "two.safetensors"}), Exits(3, "<b>\\x0ax"));
  const std::string output = space.run({"check", "two.safetensors", "--json"}).output;
  const size_t start = output.find('[');
  const json rows = json::parse(output.substr(start, output.rfind(']') + 1 - start));
  EXPECT_EQ(
      rows[0],
      json::parse(R"({"name": "<b>\nx", "dtype": "bf16", "numel": 4, "nan": 1, "inf": 0, "zero": 1,
                                     "min": 0, "max": 5, "mean": 2, "norm": 5.0990195135927845})"));
  EXPECT_EQ(rows[1]["mean"], 2);
  EXPECT_TRUE(rows[2]["min"].is_null());
  EXPECT_THAT(space.run({"check", "configs/run.yaml"}), Exits(2, "not a .npy, IDX or safetensors"));
}

TEST(CheckCommand, MergesThePiecesOfALongFile) {
  const Workspace space("cpu");
  Values values(2'500'000, 1);
  values.front() = -4;
  values.back() = 6;
  space.write("long.npy", npy("<f2", "2500000,", as_text(encode(values, DType::f16))));
  const Outcome outcome = space.run({"check", "long.npy", "--json"});
  ASSERT_THAT(outcome, Exits(0, ""));
  const json row = json::parse(outcome.output)[0];
  EXPECT_EQ((json{row["numel"], row["min"], row["max"], row["mean"]}), (json{2'500'000, -4, 6, 1}));
}

// An embedder's run of ten steps. Its gradient is tiny from step 4, and huge in step 8.
void write_run(const fs::path& folder, DType dtype, const std::string& name, int level) {
  Rig run("cpu",
          sw::concat("hooks: [sgd, {type: check_numerics, record_every: 1, level: ", level, "}]"));
  run.add(name, dtype, {1, 1});
  run.add_metric(name + " not UTF-8: \xff", run.make(DType::f32, {}, {1}));
  run.prepare();
  sw::RunFolder files(run, folder);
  files.begin();
  run.on_step([&](const sw::StepRecord& record) { files.append(record); });
  for (int step = 1; step <= 10 && !run.fault(); ++step) {
    run.write(name + ".grad", Values(2, step == 8 ? 1e5 : step >= 4 ? 1e-9 : 0.5));
    run.end_step();
  }
  run.fault() ? files.save_fault({11, 22}) : files.write_summary();
}

TEST(CompareCommand, SaysWhereRunsPartAndWhatOverflowsOrUnderflows) {
  const Workspace space("cpu");
  write_run(space / "wide", DType::f32, "w", 1);
  write_run(space / "half", DType::f16, "w", 1);
  space.write("half/config.yaml", "plugins: [/no/such/plugin.so]");
  const Outcome outcome = space.run({"compare", "wide", "half"});
  for (const char* line :
       {"have 10 steps in common", "step 4: first difference, in grad_norm",
        "step 8: only half skips it", "step 4: the first tensor to part, 'w.grad'",
        "'w.grad' underflows in half at step 4", "'w.grad' overflows in half at step 8",
        "'w.grad' would overflow f16 in wide at step 8"}) {
    EXPECT_THAT(outcome, Exits(0, line));
  }
  EXPECT_THAT(space.run({"compare", "wide", "wide"}), Exits(0, "They do not part."));
  EXPECT_THAT(space.run({"compare", "wide", "configs"}), Exits(2, "is not a run's folder"));
}

TEST(ReportCommand, PutsTheFaultOnTopAndKeepsNamesAsText) {
  const Workspace space("cpu");
  write_run(space / "run", DType::f16, "<script>\n", 0);
  space.write("run/config.yaml", "plugins: [/no/such/plugin.so]");
  ASSERT_THAT(space.run({"report", "run"}), Exits(0, "run/report.html"));
  const std::string page = space.read("run/report.html");
  EXPECT_THAT(page, AllOf(testing::Not(HasSubstr("<script")),
                          HasSubstr("step 8: &#39;&#60;script&#62;\\x0a"),
                          HasSubstr("Rows in its batch: 11, 22")));
  EXPECT_LT(page.find("The run halted"), page.find("Gradient norm"));
  EXPECT_EQ(json::parse(space.read("run/fault.json"))["history"].size(), 8);

  space.write("run/metrics.jsonl", "{\"step\":1}\nnot a row\n");
  EXPECT_THAT(space.run({"report", "run"}), Exits(2, "metrics.jsonl:2"));
}

TEST(ReportCommand, RefusesARowThatIsNestedTooDeeply) {
  const Workspace space("cpu");
  space.write("run/metrics.jsonl", std::string(1 << 20, '[') + "\n");
  EXPECT_THAT(space.run({"report", "run"}),
              Exits(2, "metrics.jsonl passes the limit of 16 levels"));
}

TEST(ReportCommand, StaysSmallForALongRun) {
  const Workspace space("cpu");
  std::string rows;
  for (int step = 1; step <= 100'000; ++step) {
    rows += sw::concat("{\"step\":", step, ",\"updates\":", step,
                       ",\"loss\":", step == 54'321 ? 77 : 1, "}\n");
  }
  space.write("run/metrics.jsonl", rows + "{\"step\":1000");
  ASSERT_THAT(space.run({"report", "run"}), Exits(0, ""));
  const std::string page = space.read("run/report.html");
  EXPECT_LT(page.size(), 40'000);
  EXPECT_THAT(page, AllOf(HasSubstr("100000 steps"), HasSubstr(">77</text>")))
      << "one spike must still show";
}

}  // namespace
}  // namespace test
