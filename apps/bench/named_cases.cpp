#include <bit>
#include <stepwell/error.hpp>

#include "case.hpp"

namespace bench {
namespace {

using stepwell::concat;
using Cases = std::vector<Case>;

constexpr int64_t kMebi = 1 << 20;
constexpr int64_t kGibi = 1 << 30;

std::string size_name(int64_t size) {
  const bool as_power = size >= kMebi && std::has_single_bit(static_cast<uint64_t>(size));
  return as_power ? concat("2^", std::countr_zero(static_cast<uint64_t>(size))) : concat(size);
}

Case step_case(const std::string& kind, const std::string& model, const Work& changes = {}) {
  Work work = {
      {"op", "step"}, {"optimizer", "adamw"}, {"dtype", "bf16"}, {"sizes", model_sizes(model)}};
  if (!changes.is_null()) work.update(changes);
  return {kind + "/" + model, work, model == "gpt2-xl"};
}

void add_optimizers(Cases& cases) {
  for (const char* model : {"mlp", "lora", "resnet50", "gpt2", "gpt2-xl"})
    cases.push_back(step_case("step", model));
  cases.insert(cases.end(), {step_case("step-f32", "gpt2", {{"dtype", "f32"}}),
                             step_case("step-compact", "gpt2", {{"state", "compact"}}),
                             step_case("adamw", "gpt2", {{"dtype", "f32"}, {"unguarded", 1}}),
                             step_case("step-f16", "gpt2", {{"dtype", "f16"}}),
                             step_case("step-bf16-moments", "gpt2", {{"state", "bf16"}}),
                             step_case("step-stochastic", "gpt2", {{"stochastic", 1}})});
  for (const char* type : {"sgd", "adagrad", "rmsprop", "lion", "lamb"})
    cases.push_back(optimizer_case(type));
}

void add_numerics(Cases& cases) {
  const auto add_statistics = [&](const char* dtype, const char* name, const Sizes& sizes) {
    cases.push_back({concat("stats/", dtype, "/", name),
                     {{"op", "statistics"}, {"dtype", dtype}, {"sizes", sizes}}});
  };
  add_statistics("f32", "2^28", {1 << 28});
  add_statistics("f32", "2^27", {1 << 27});
  add_statistics("bf16", "2^28", {1 << 28});
  add_statistics("f8e4m3", "2^28", {1 << 28});
  add_statistics("bf16", "2^16", {1 << 16});
  Sizes twice;
  for (const int64_t size : model_sizes("gpt2")) twice.insert(twice.end(), 2, size);
  add_statistics("bf16", "gpt2-weights-and-gradients", twice);

  constexpr int64_t kSums[][3] = {
      {1, 536868864, 1}, {524286, 1024, 0}, {76695552, 7, 0}, {33554304, 16, 1}, {76695552, 7, 1}};
  for (const auto& [rows, columns, axis] : kSums) {
    const std::string shape =
        rows == 1 ? concat(columns) : concat(rows, "x", columns, "/axis", axis);
    cases.push_back({"sum/f16/" + shape,
                     {{"op", "reduce"},
                      {"kind", "sum"},
                      {"dtype", "f16"},
                      {"rows", rows},
                      {"columns", columns},
                      {"axis", axis}}});
  }
}

void add_sampling(Cases& cases) {
  const auto add = [&](const char* op, const std::vector<std::array<int64_t, 3>>& shapes) {
    for (const auto& [rows, categories, draws] : shapes) {
      const std::string name = concat(op, "/", rows, "x", size_name(categories));
      cases.push_back({op == std::string("top-p") ? name : name + "/" + size_name(draws),
                       {{"op", op}, {"rows", rows}, {"categories", categories}, {"draws", draws}}});
    }
  };
  add("multinomial", {{1, 50257, 1},
                      {64, 128256, 1},
                      {1024, 128256, 1},
                      {4096, 1000, 64},
                      {1, kMebi, 1024},
                      {1, kMebi, kMebi},
                      {1, 16 * kMebi, 16 * kMebi}});
  add("distinct", {{1, 16 * kMebi, 4096}, {256, 50257, 64}, {65536, 64, 8}, {1, kMebi, 4096}});
  add("top-p", {{1, 128256, 1}, {64, 128256, 1}});
  add("draw-prepared", {{1, kMebi, 256}});
  add("update-prepared", {{1, kMebi, 256}});
}

void add_gathers(Cases& cases) {
  const auto add = [&](int64_t bytes, bool on_host) {
    cases.push_back({concat("gather/", on_host ? "host/" : "device/", bytes, "B"),
                     {{"op", "gather"},
                      {"rows", (on_host ? 8 : 2) * kGibi / bytes},
                      {"columns", bytes / 4},
                      {"requests", kMebi},
                      {"on_host", on_host ? 1 : 0}},
                     on_host});
  };
  for (const int64_t bytes : {32, 100, 256, 2408}) add(bytes, false);
  for (const int64_t bytes : {256, 400}) add(bytes, true);
  cases.push_back({"gather/zipf/host", {{"op", "zipf"}, {"gpu_bytes", 0}}, true});
  cases.push_back(
      {"gather/zipf/fifth-on-gpu", {{"op", "zipf"}, {"gpu_bytes", 8 * kGibi / 5}}, true});
}

void add_training(Cases& cases) {
  for (const auto& [name, dtype] : {std::pair{"train/mlp", "bf16"}, {"train-f32/mlp", "f32"}}) {
    cases.push_back({name,
                     {{"op", "train"},
                      {"dtype", dtype},
                      {"rows", 60000},
                      {"batch", 256},
                      {"widths", {784, 256, 128, 10}}}});
  }
  const auto add = [&](const char* name, const char* gpu_memory, int prefetch) {
    cases.push_back(
        {name, {{"op", "graphsage"}, {"gpu_memory", gpu_memory}, {"prefetch", prefetch}}, true});
  };
  add("graphsage/host", "0", 1);
  add("graphsage/host-no-prefetch", "0", 0);
  add("graphsage/fifth-on-gpu", "98MB", 1);
  add("graphsage/gpu", "auto", 1);
}

// What surrounds the kernels, at a usual size and at ten times that.
void add_host_work(Cases& cases) {
  for (const int64_t times : {1, 10}) {
    const auto add = [&](const char* op, int64_t tensors, int64_t size) {
      const std::string name =
          size > 1024 ? concat(tensors, "x", size_name(size)) : concat(tensors);
      cases.push_back(
          {concat("host/", op, "/", name), {{"op", op}, {"tensors", tensors}, {"size", size}}});
    };
    add("enqueue", 1000 * times, 64);
    add("move-gradients", 1000 * times, 64);
    add("prepare", 10'000 * times, 64);
    add("save", 10 * times, kMebi);
    add("load", 10 * times, kMebi);
  }
}

}  // namespace

Case optimizer_case(const std::string& type) {
  return step_case("step-" + type, "gpt2", {{"optimizer", type}});
}

Cases named_cases() {
  Cases cases = {
      {"limit/copy", {{"op", "memcpy"}, {"bytes", kGibi}}},
      {"limit/host-to-device", {{"op", "memcpy"}, {"bytes", kGibi}, {"on_host", 1}}, true}};
  for (const auto add :
       {add_optimizers, add_numerics, add_sampling, add_gathers, add_training, add_host_work}) {
    add(cases);
  }
  return cases;
}

}  // namespace bench
