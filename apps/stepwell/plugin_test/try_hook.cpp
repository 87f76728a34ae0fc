#include <fstream>
#include <iomanip>
#include <stepwell/safetensors.hpp>

#include "plugin_test/sandbox.hpp"

namespace app {
namespace {

namespace fs = std::filesystem;
using sw::DType;

constexpr int kSteps = 6;
constexpr std::array<std::pair<const char*, DType>, 3> kParameters = {
    {{"fc1.weight", DType::f32}, {"fc2.weight", DType::bf16}, {"fc3.weight", DType::f16}}};

class TemporaryFile {
 public:
  TemporaryFile() {
    if (mkdtemp(folder_.data()) == nullptr) sw::fail("cannot make the folder ", folder_);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  fs::path path() const { return folder_ + "/state.safetensors"; }

 private:
  std::string folder_ = fs::temp_directory_path() / "stepwell-XXXXXX";
};

// A small run with the tensors that the built-in hooks know by name.
class Trial : public Sandbox {
 public:
  explicit Trial(const sw::Config& config) : Sandbox(config), stream_(create_stream()) {
    for (const auto& [name, dtype] : kParameters) {
      const sw::Tensor weight = make(name, dtype, {33, 71});
      add_parameter(name, weight, make(sw::concat(name, ".grad"), dtype, weight.shape()));
    }
    add_table("data.features", make("data.features", DType::f32, {5, 8}));
    add_table("graph.neighbours", make("graph.neighbours", DType::i32, {25}));
    add_table("graph.offsets", make("graph.offsets", DType::i32, {6}));
    upload(tensor("graph.offsets"), std::array{0, 5, 5, 6, 15, 25}.data());
    add_tensor("batch.features", make("batch.features", DType::f32, {16, 8}));
    for (const char* name : {"batch.indices", "batch.nodes"})
      add_tensor(name, make(name, DType::i64, {16}));
    add_metric("loss", make("loss", DType::f32, {}));
    prepare();
  }

  void run(int first, int last, bool replayed = false) {
    const auto step = [&](sw::Stream on) {
      begin_step(on);
      end_step(on);
    };
    const sw::Graph graph = replayed ? capture(step) : sw::Graph();
    for (int number = first; number <= last; ++number) {
      std::mt19937 random(number);
      for (const auto& [name, dtype] : kParameters) fill(tensor(sw::concat(name, ".grad")), random);
      replayed ? graph.launch(stream_) : step(stream_);
      synchronize();
    }
  }

  // The caller's tensors, and all that a checkpoint holds.
  Results state() {
    Results all = results();
    const TemporaryFile file;
    save(file.path());
    std::ifstream stream(file.path(), std::ios::binary);
    for (const sw::StoredTensor& stored : sw::list_safetensors(file.path())) {
      Array& array = all[stored.name] = Array::zeros(stored.dtype.value(), stored.shape);
      stream.seekg(static_cast<std::streamoff>(stored.begin))
          .read(array.bytes.data(), std::ssize(array.bytes));
    }
    return all;
  }

  void expect_weights_stay(const char* problem) {
    Results before = results();
    std::erase_if(before, [](const auto& entry) { return !entry.first.ends_with(".weight"); });
    end_step(stream_);
    expect_same(before, results(), problem);
  }

 private:
  sw::Stream stream_;
};

Results check_on(const sw::Config& config, bool is_capture_safe) {
  const TemporaryFile halfway;
  Trial eager(config);
  eager.run(1, kSteps / 2);
  eager.save(halfway.path());
  eager.run(kSteps / 2 + 1, kSteps);
  Results expected = eager.state();

  if (is_capture_safe) {
    Trial replayed(config);
    replayed.run(1, kSteps, true);
    expect_same(expected, replayed.state(), "eager and replayed disagree");
  }
  Trial resumed(config);
  resumed.load(halfway.path());
  resumed.run(kSteps / 2 + 1, kSteps);
  expect_same(expected, resumed.state(), "it has state that a checkpoint loses");

  const float infinity = INFINITY;
  eager.upload(eager.tensor("fc1.weight.grad").reshaped({33 * 71}).rows(0, 1), &infinity);
  eager.expect_weights_stay("a step with an Inf gradient changed a weight");
  const sw::Op faulty = resumed.plan("multinomial", {resumed.allocate(DType::f32, {1, 1})},
                                     {resumed.allocate(DType::i64, {1, 1})}, "replacement: true");
  faulty.enqueue();
  resumed.expect_weights_stay("a halted step changed a weight");
  return expected;
}

}  // namespace

std::optional<std::string> try_hook(const Subject& hook) {
  std::string refusal;
  for (const char* optimizer : {"", ", {type: sgd, name: plain}"}) {  // It may be one itself.
    std::vector<sw::Config> configs = hook.devices;
    for (sw::Config& config : configs)
      config.set("hooks", sw::concat("[{type: ", std::quoted(hook.name), ", ", hook.options, "}",
                                     optimizer, "]"));
    try {
      const Trial planned(configs[0]);
    } catch (const sw::Error& error) {
      if (error.kind() != sw::Error::Kind::input) throw;
      if (refusal.empty() || refusal.starts_with("no optimizer")) refusal = error.what();
      continue;
    }
    std::vector<Results> results;
    results.reserve(configs.size());
    for (const sw::Config& config : configs)
      results.push_back(check_on(config, hook.is_capture_safe));
    expect_close(results.front(), results.back(), "the CPU and the GPU disagree");
    return std::nullopt;
  }
  return refusal;
}

}  // namespace app
