#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <numeric>
#include <thread>

#include "support/files.hpp"
#include "support/huge.hpp"

namespace test {
namespace {

ON_EACH_DEVICE(Tables);

constexpr int64_t kRows = 1000;

// Element i of the array holds i.
struct HostRows {
  explicit HostRows(int64_t width)
      : values(kRows * width), tensor(values.data(), DType::f32, {kRows, width}, sw::Memory::host) {
    std::iota(values.begin(), values.end(), 0.0F);
  }

  std::vector<float> values;
  Tensor tensor;
};

void expect_gathers(Rig& run, const Tensor& table, DType dtype = DType::f32, double scale = 1,
                    int64_t requests = 700) {
  const int64_t width = table.size(1);
  Values wanted = integers(requests, table.size(0), 1);
  std::fill_n(wanted.begin() + requests / 7, requests / 9, table.size(0) - 1);
  wanted[5] = -1;
  Values expected;
  for (const double row : wanted) {
    for (int64_t i = 0; i < width; ++i)
      expected.push_back(row < 0 ? 0 : rounded((row * width + i) * scale, dtype));
  }
  const Tensor output = run.make(dtype, {std::ssize(wanted), width});
  const sw::Op op = run.plan("gather_rows", {table, run.make(DType::i32, {output.size(0)}, wanted)},
                             {output}, sw::concat("{padded: true, scale: ", scale, "}"));
  run.capture([&](sw::Stream on) { op.enqueue(on); }).launch();
  run.synchronize();
  EXPECT_TRUE(are_close(run.read(output), expected, 0)) << table;
}

TEST_P(Tables, AnyBudgetGivesTheSameRows) {
  Values counts = integers(kRows, 20, 3);
  const Tensor heat(counts.data(), DType::f64, {kRows}, sw::Memory::host);
  for (const int64_t width : {1, 6, 100, 4100}) {
    const HostRows rows(width);
    for (const int64_t on_gpu : {0, 333, 5000}) {
      Rig run = rig();
      const sw::Table table =
          run.make_table(rows.tensor, {.counts = heat, .gpu_bytes = on_gpu * width * 4});
      EXPECT_EQ(table.shape(), (Shape{kRows, width}));
      EXPECT_EQ(table.stride(0), width);
      EXPECT_EQ(table.shards().size(), on_gpu == 333 ? 2 : 1);
      if (width < 4100 || on_gpu == 333) expect_gathers(run, table);
      expect_gathers(run, table, DType::bf16, 0.5, width < 4100 ? 700 : 20);
    }
  }
}

TEST_P(Tables, TheHottestRowsGoToTheGpu) {
  const HostRows rows(1);
  std::vector<int32_t> offsets = {0};
  for (int row = 0; row < kRows; ++row)
    offsets.push_back(offsets.back() + (row % 300 == 7 ? 9 : 1));
  Rig run = rig("tables: {gpu_memory: 0.02 KB}");
  const sw::Table table = run.make_table(
      rows.tensor, {.offsets = Tensor(offsets.data(), DType::i32, {kRows + 1}, sw::Memory::host)});
  EXPECT_EQ(run.read(table.shards()[0]), (Values{0, 7, 307, 607, 907}));
  EXPECT_EQ(table.shards()[0].memory(), on_gpu() ? sw::Memory::device : sw::Memory::host);
  EXPECT_EQ(table.shards()[1].memory(), on_gpu() ? sw::Memory::pinned : sw::Memory::host);
}

TEST_P(Tables, JoinsShardsInPlaceWithEmptyOnesAndOverlaps) {
  HostRows rows(25);
  Rig run = rig();
  const Tensor middle = run.allocate(DType::f32, {300, 25});
  run.upload(middle, rows.tensor.rows(200, 500).data());
  const sw::Table whole = run.join_shards({rows.tensor});
  const sw::Table table = run.join_shards({rows.tensor.rows(0, 200), middle.rows(0, 0), middle,
                                           rows.tensor.rows(500, kRows), rows.tensor.rows(0, 0)});
  EXPECT_EQ(table.shards()[3].data(), &rows.values[500 * 25]);
  expect_gathers(run, table);
  expect_gathers(run, whole);
}

TEST_P(Tables, ServesEveryDTypeFromBothMemories) {
  Rig run = rig();
  const Tensor indices = run.make(DType::i32, {3}, {2, 0, 2});
  for (int32_t code = 0; code < SW_DTYPE_COUNT; ++code) {
    const int64_t row = int64_t{3} * sw::width_of(DType{code});
    Bytes bytes = encode(integers(3 * row, 256, code), DType::u8);
    const Tensor output = run.make(DType{code}, {3, 3});
    const sw::Table table =
        run.make_table({bytes.data(), DType{code}, {3, 3}, sw::Memory::host}, {.gpu_bytes = row});
    run.plan("gather_rows", {table, indices}, {output}).enqueue();
    Bytes expected;
    for (const int at : {2, 0, 2}) std::copy_n(&bytes[at * row], row, std::back_inserter(expected));
    EXPECT_EQ(run.bytes(output), expected) << DType{code};
  }
}

TEST_P(Tables, MistakesAreRefusedByName) {
  const HostRows rows(4);
  const HostRows wider(5);
  Rig run = rig("tables: {gpu_memory: 4 gigs}");
  EXPECT_THAT(error_of([&] { run.make_table(rows.tensor); }),
              HasSubstr("such as 0, 500MB or 4GiB"));
  EXPECT_THAT(error_of([&] { run.join_shards({rows.tensor, wider.tensor}); }),
              HasSubstr("shard 2 is f32 [1000, 5]"));
  EXPECT_THAT(error_of([&] { run.join_shards({rows.tensor, run.make(DType::i32, {2, 4})}); }),
              HasSubstr("shard 2 is i32 [2, 4]"));
  EXPECT_THAT(error_of([&] { run.join_shards({rows.tensor}).share(); }),
              HasSubstr("cannot be shared"));
  EXPECT_THAT(error_of([&] { run.open_table("hello"); }), HasSubstr("needs a handle"));
  EXPECT_THAT(error_of([&] { run.allocate_table(DType::u8, {1 << 20}, {{1L << 30, {}}}); }),
              HasSubstr("does not fit"));
  EXPECT_THAT(
      error_of([&] { run.allocate_table(DType::u8, {}, {{1, {sw::DeviceKind::cuda, 99}}}); }),
      HasSubstr(on_gpu() ? "there is no cuda:99" : "the runtime is on the CPU"));

  const sw::Table table = run.make_table(rows.tensor, {.gpu_bytes = 160});
  EXPECT_THAT(error_of([&] { run.plan("reduce", {table}, {run.make(DType::f32, {})}); }),
              HasSubstr("in several shards"));
  run.plan("gather_rows", {table, run.make(DType::i64, {2}, {0, kRows})},
           {run.make(DType::f32, {2, 4})})
      .enqueue();
  EXPECT_THAT(fault_of([&] { run.synchronize(); }), HasSubstr("index 1000 at position 1"));
}

// Another process with the table open.
class Importer {
 public:
  Importer(const std::string& device, const std::string& handle) {
    const std::string program = build_folder() / "bin/table_importer";
    sw::require(pipe2(in_, O_CLOEXEC) == 0 && pipe2(out_, O_CLOEXEC) == 0, "no pipes");
    process_ = fork();
    if (process_ == 0) {
      dup2(in_[0], STDIN_FILENO);
      dup2(out_[1], STDOUT_FILENO);
      _exit(execl(program.c_str(), "table_importer", device.c_str(), handle.c_str(), nullptr));
    }
    close(out_[1]);
  }

  std::string ask(int64_t row) const {
    dprintf(in_[1], "%ld\n", row);
    std::string line;
    for (char c = 0; read(out_[0], &c, 1) == 1 && c != '\n';) line += c;
    return line;
  }
  void end(bool killed) const {
    if (killed) kill(process_, SIGKILL);
    for (const int descriptor : {in_[0], in_[1], out_[0]}) close(descriptor);
    waitpid(process_, nullptr, 0);
  }

 private:
  int in_[2] = {}, out_[2] = {};
  pid_t process_;
};

bool is_mapped(void* page) { return msync(page, 1, MS_ASYNC) == 0; }

TEST_P(Tables, AnotherProcessReadsTheSameMemoryUntilItClosesOrDies) {
  const HostRows rows(2);
  Values counts(kRows);
  counts[700] = 1;
  for (const bool killed : {false, true}) {
    Rig run = rig();
    sw::Table table = run.make_table(
        rows.tensor,
        {.counts = Tensor(counts.data(), DType::f64, {kRows}, sw::Memory::host), .gpu_bytes = 8});
    const std::string handle = table.share();
    const Importer importer(GetParam(), handle);
    EXPECT_EQ(importer.ask(700), "1401");
    EXPECT_EQ(importer.ask(999), "1999");
    run.write(table.shards()[0], {0, -5});
    run.write(table.shards()[1].rows(0, 1), {0, -6});

    void* host_shard = table.shards()[1].data();
    table = {};
    EXPECT_EQ(importer.ask(700), "-5");
    EXPECT_EQ(importer.ask(0), "-6");
    EXPECT_TRUE(is_mapped(host_shard));
    importer.end(killed);
    for (int i = 0; i < 10'000 && is_mapped(host_shard); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_FALSE(is_mapped(host_shard));
    EXPECT_THAT(error_of([&] { run.open_table(handle); }), HasSubstr("has closed it"));
  }
}

DEVICE_SUITE(Pinning, "cuda");

TEST_P(Pinning, AFailureOrAnOverlapLeavesNothingPinned) {
  const HostRows rows(64);
  Rig run = rig();
  const auto is_pinned = [&] {
    const auto use = [&] {
      run.plan("copy", {rows.tensor.rows(0, 1)}, {run.make(DType::f32, {1, 64})});
    };
    return !error_of(use).contains("ordinary host memory");
  };
  void* unreadable = mmap(nullptr, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Tensor bad(unreadable, DType::f32, {64, 64}, sw::Memory::host);
  EXPECT_THAT(error_of([&] { run.join_shards({rows.tensor, bad}); }, sw::Error::Kind::internal),
              HasSubstr("cannot pin the 16384 bytes of shard 2"));
  munmap(unreadable, 1 << 20);
  EXPECT_FALSE(is_pinned());
  {
    const sw::Table front = run.join_shards({rows.tensor.rows(0, 600)});
    EXPECT_TRUE(is_pinned());
    EXPECT_THAT(error_of([&] { run.join_shards({rows.tensor.rows(500, 700)}); }),
                HasSubstr("shard 1 partly overlaps"));
    expect_gathers(run, run.join_shards({front, rows.tensor.rows(600, kRows)}));
  }
  EXPECT_FALSE(is_pinned());
}

DEVICE_SUITE(HugeTable, "cuda");

TEST_P(HugeTable, IsLargerThanTheGpu) {
  constexpr int64_t kWidth = 1024;
  constexpr int64_t kOnGpu = (int64_t{74} << 30) / (8 * kWidth);
  constexpr int64_t kOnHost = (int64_t{8} << 30) / (8 * kWidth);
  Rig run = rig();
  const sw::Table table =
      run.allocate_table(DType::i64, {kWidth}, {{kOnGpu, run.device()}, {kOnHost, {}}});
  Values wanted = integers(300, kOnGpu + kOnHost, 1);
  wanted.insert(wanted.end(), {0, kOnGpu - 1, kOnGpu, kOnGpu + kOnHost - 1});
  Values expected;
  for (const auto row : Shape(wanted.begin(), wanted.end())) {
    Values values(kWidth);
    std::ranges::iota(values, row * kWidth);
    const int64_t at = row < kOnGpu ? row : row - kOnGpu;
    run.write(table.shards()[row < kOnGpu ? 0 : 1].rows(at, at + 1), values);
    expected.append_range(values);
  }
  const Tensor output = run.make(DType::i64, {std::ssize(wanted), kWidth});
  run.plan("gather_rows", {table, run.make(DType::i64, {output.size(0)}, wanted)}, {output})
      .enqueue();
  EXPECT_TRUE(run.read(output) == expected);
}

}  // namespace
}  // namespace test
