#include <zlib.h>

#include "data/dataset.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

using namespace std::string_literals;
using Words = std::vector<std::string>;

class Data : public testing::Test {
 protected:
  app::Dataset read_yaml(const std::string& data) {
    sw::Config config = sw::Config::from_file(scratch.write("run.yaml", "data: {" + data + "}"));
    return app::read_dataset(config.section("data", app::kDataOptions));
  }
  app::Dataset read(const std::string& table, const std::string& more = "") {
    scratch.write("a.csv", table);
    return read_yaml("train: {file: a.csv}, " + more);
  }
  std::string refusal(const std::string& table, const std::string& more = "") {
    return error_of([&] { read(table, more); });
  }
  static Values features(const app::Split& split) {
    return decode({split.features.bytes.begin(), split.features.bytes.end()}, split.features.dtype);
  }
  static void expect_usual(const app::Dataset& data) {
    EXPECT_EQ(features(data.train), (Values{1.5, -2, 1000.25, 4, 5, 6}));
    EXPECT_EQ(data.encoding.classes, (Words{"cat", "dog"}));
    EXPECT_EQ(data.train.labels, (std::vector{1, 0, 1}));
  }

  Scratch scratch;
};

TEST_F(Data, ATableIsTheSameHoweverItWasSaved) {
  for (const char* table : {
           "1.5,-2,dog\n1000.25,4,cat\n5,6,dog\n",
           "a,b,kind\n1.5,-2,dog\n1000.25,4,cat\n5,6,dog",
           "\xef\xbb\xbf\"a\",\"b\",\"kind\"\r\n\"1.5\",-2,\"dog\"\r\n\"1,000.25\",4,cat\r\n5,6,"
           "dog\r\n",
           "a\tb\tkind\r1.5\t-2\tdog\r1.00025e3\t+4\tcat\r5\t6\tdog\r",
           "Pets, 2024;;\n;;\na;b;kind\n1,5;\xe2\x88\x92"
           "2;dog\n1.000,25;4;cat\n\n;;\n5;6;dog\n;;\n",
           "sep=;\na;b;kind;\n1.5;-2;dog;\n1000.25;4;cat;\n5;6;dog;\n",
           "My pets\n\n 1.5 , -2 , dog \n1000.25\xc2\xa0, 4, \" cat\"\n5, 6, dog\n",
           ",a,b,kind\n0,1.5,-2,dog\n1,1000.25,4,cat\n2,5,6,dog\n",
           "\"a,\"\"1\"\"\",b;c,kind\n\"1,5\",-2,dog\n\"1000,25\",4,cat\n5,6,dog\n",
       }) {
    SCOPED_TRACE(table);
    expect_usual(read(table));
  }
}

TEST_F(Data, ALongGzippedTableKeepsEveryRowAndItsLine) {
  std::string table = "x,note,y\r\n";
  for (int i = 0; i < 50'000; ++i) table += sw::concat(i, ",\"two\nlines\",", i % 7, "\r\n");
  gzFile file = gzopen((scratch / "a.csv.gz").c_str(), "wb");
  gzfwrite(table.data(), 1, table.size(), file);
  gzclose(file);
  const app::Dataset data = read_yaml("train: {file: a.csv.gz}, ignore_columns: note");
  ASSERT_EQ(data.train.rows(), 50'000);
  const Values values = features(data.train);
  for (int i = 0; i < 50'000; ++i) ASSERT_EQ(values[i] + data.train.labels[i], i + i % 7);
  EXPECT_THAT(refusal(table + "x,,1", "ignore_columns: note"), HasSubstr("line 100002: column 0"));
}

TEST_F(Data, WhatIsWrongOrAmbiguousGetsItsFileLineAndCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"a,b,y\n1,2,0\n\n3,,1\n", "a.csv: line 4: column 1 ('b') is empty"},
      {"1,,0\n3,4,1\n5,6,1\n", "line 1: column 1 is empty"},
      {"1,2,0\n3,n/a,1\n5,6,1\n", "line 2: column 1 has 'n/a', which is not a number"},
      {"1,2,0\n3,NaN,1\n", "line 2: column 1 has 'NaN', which is NaN"},
      {"1,2,0\n3,1e39,1\n", "line 2: column 1 has '1e39'"},
      {"1,2,0\n3,1\n5,6,1\n", "line 2: it has 2 columns, and most rows have 3"},
      {"1,2\n3,4,1\n5,6,1\n", "line 1: it has 2 columns"},
      {"a,b,y\n1,2,0\n3,4,5,1\n5,6,1\n", "line 3: it has 4 columns, and the header has 3"},
      {"1,2,0\n3,4,\n", "line 2: the label is empty"},
      {"1,2,0\n3,4,0.5\n", "line 2: the label '0.5' is neither a whole number nor a word"},
      {"1,2,caf\xe9\n3,4,caf\xe9\n", "line 1: the label is not UTF-8"},
      {"1,2,a\n3,4,\"b\n5,6,a\n", "line 2: a quote is never closed"},
      {"1;1,234;0\n3;4;1\n", "line 1: column 1 has '1,234', which may be thousands or a fraction"},
      {"1;1.234;0\n3;4;1\n", "may be thousands or a fraction"},
      {"1,5;2;0\n3.5;4;1\n", "line 2: column 0 has '3.5', but other numbers have another"},
      {"0,1,2\n5,6,1\n7,8,0\n", "line 1 counts from 0, so it may be a header or data"},
      {"400,410,kind\n1,2,a\n3,4,a\n", "line 1: no other row has the label 'kind'"},
      {"1,2,cat\n3,4,cat\n5,6,Cat.\n", "line 3: the label 'Cat.' is much like 'cat' in line 1"},
      {"a,a,y\n1,2,0\n", "two columns named 'a'"},
      {"1 2 0\n3 4 1\n", "put commas, semicolons or tabs"},
      {"a,b,y\n", "a.csv"},
      {"", "has no examples"},
      {"\xff\xfe"
       "1\0,\0"s,
       "not UTF-8 text"},
      {"PK\3\4", "such as .xlsx"},
      {std::string(3 << 20, ',') + "1", "passes the limit of 1048576 columns"},
      {"1,\"" + std::string(3 << 20, 'x'), "a cell passes the limit"},
  };
  for (const auto& [table, message] : cases) EXPECT_THAT(refusal(table), HasSubstr(message));
  EXPECT_EQ(features(read("1;1,234;0\n", "decimal: point").train), (Values{1, 1234}));
  EXPECT_EQ(read("0,1,2\n5,6,1\n", "header: true").train.rows(), 1);
  EXPECT_EQ(read("0,1,2\n5,6,1\n", "header: false").train.rows(), 2);
}

TEST_F(Data, LabelsAreAnyIntegersOrWords) {
  const app::Dataset data = read("1,10\n1,-3\n1,9.0\n1,+9\n1,9007199254740993\n1,b\n1,007\n1,A\n");
  EXPECT_EQ(data.encoding.classes, (Words{"-3", "007", "9", "10", "9007199254740993", "A", "b"}));
  EXPECT_EQ(data.train.labels, (std::vector{3, 0, 2, 2, 4, 6, 1, 5}));
}

TEST_F(Data, TestColumnsAreMatchedByNameOrElseByPlace) {
  scratch.write("a.csv", "id,kind,a,b\nx,dog,1.5,-2\ny,cat,1000.25,4\nz,dog,5,6\n");
  const auto with_test = [&](const std::string& table, const std::string& more = "") {
    scratch.write("b.csv", table);
    return read_yaml("train: {file: a.csv, label_column: kind}, ignore_columns: [0], test: {" +
                     more + "file: b.csv}");
  };
  for (const app::Dataset& data :
       {with_test("B,extra,kind,a\n8,,cat,7\n"), with_test("w,cat,7,8\n"),
        with_test("7,8,cat\n", "label_column: -1, ")}) {
    expect_usual(data);
    EXPECT_EQ(features(data.test.value()), (Values{7, 8}));
    EXPECT_EQ(data.test->labels, std::vector{0});
  }
  EXPECT_THAT(error_of([&] { with_test("a,b,kind\n1,2,cat\n3,4,emu\n"); }),
              HasSubstr("b.csv: line 3: the label 'emu' is not among the training labels"));
  EXPECT_THAT(error_of([&] { with_test("a,kind\n1,cat\n"); }),
              HasSubstr("b.csv has no column 'b'"));
  EXPECT_THAT(error_of([&] { with_test("a,b\n1,2\n"); }), HasSubstr("no column of labels"));
}

TEST_F(Data, ArraysAndTablesMix) {
  const std::string values = as_text(encode({1.5, -2, 1000.25, 4, 5, 6}, DType::f32));
  const auto with = [&](const std::string& examples, const std::string& labels) {
    scratch.write("x", examples);
    scratch.write("y", labels);
    return read_yaml("train: {features: x, labels: y}");
  };
  const std::string stored =
      safetensors(R"({"w":{"dtype":"F32","shape":[3,2],"data_offsets":[0,24]}})", values);
  const std::string unicode =
      as_text(encode({'d', 'o', 'g', 0, 'c', 'a', 't', 0, 'd', 'o', 'g', 0}, DType::i32));
  expect_usual(with(npy("<f4", "3, 2", values), npy("<U4", "3,", unicode)));
  expect_usual(with(stored, npy("|S3", "3,", "dogcatdog")));
  expect_usual(with(stored, "dog\ncat\ndog\n"));
  expect_usual(with("a;b\n1,5;-2\n1000,25;4\n5;6\n", "kind\ndog\ncat\ndog\n"));
  expect_usual(with(stored, "id,kind\n1,dog\n2,cat\n3,dog\n"));
  EXPECT_EQ(with(stored, npy(">u2", "3,", "\xff\xfe\0\1\0\1"s)).encoding.classes,
            (Words{"1", "65534"}));
  const auto unsigned_labels = [&](const std::string& dtype) {
    const std::string header =
        R"({"y":{"shape":[3],"data_offsets":[0,6],"dtype":")" + dtype + "\"}}";
    return with(stored, safetensors(header, "\xfe\xff\1\0\1\0"s)).encoding.classes;
  };
  EXPECT_EQ(unsigned_labels("U16"), (Words{"1", "65534"}));
  EXPECT_THAT(error_of([&] { unsigned_labels("U32"); }), HasSubstr("does not fit its shape"));
  EXPECT_THAT(error_of([&] { with(stored, "dog\ncat\ndog\ncat\n"); }),
              HasSubstr("y has 4 rows, but"));

  const app::Dataset table = read(npy("<f4", "3, 2", values));
  EXPECT_EQ(features(table.train), (Values{1.5, 1000.25, 5}));
  EXPECT_EQ(table.encoding.classes, (Words{"-2", "4", "6"}));
}

TEST_F(Data, HoldoutTakesAShareOfEachLabelAndStandardizingSeesOnlyTheRest) {
  std::string table = "x,same,y\n100,7,rare\n";
  for (int i = 0; i < 100; ++i) table += sw::concat(i, ",7,", i < 80 ? "a" : "b", "\n");
  const app::Dataset plain = read(table, "holdout: 0.25");
  EXPECT_EQ(std::ranges::count(plain.test.value().labels, 0), 20);
  EXPECT_EQ(std::ranges::count(plain.test->labels, 1), 5);
  EXPECT_EQ(plain.train.rows(), 76);

  const Values kept = features(plain.train);
  double mean = 0;
  double squares = 0;
  for (size_t i = 0; i < kept.size(); i += 2) {
    mean += kept[i] / 76;
    squares += kept[i] * kept[i] / 76;
    EXPECT_EQ(plain.rows_in_file[i / 2], std::fmod(kept[i] + 1, 101));
  }
  Values expected = features(*plain.test);
  for (size_t i = 0; i < expected.size(); ++i)
    expected[i] = i % 2 == 0 ? (expected[i] - mean) / std::sqrt(squares - mean * mean) : 0;
  const app::Dataset scaled = read(table, "holdout: 0.25, standardize: true");
  EXPECT_TRUE(are_close(features(scaled.test.value()), expected, 1e-6));
}

}  // namespace
}  // namespace test
