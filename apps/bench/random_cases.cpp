// Shapes that nobody tuned for: sizes are log-uniform, from a few elements to beyond the caches.
#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <random>

#include "case.hpp"

namespace bench {
namespace {

class Sweep {
 public:
  Sweep(uint64_t seed, bool on_gpu) : random_(seed), largest_(on_gpu ? 1 << 28 : 1 << 24) {}

  Work step() {
    Work work = {
        {"op", "step"},
        {"optimizer", one_of({"adamw", "adam", "sgd", "adagrad", "rmsprop", "lion", "lamb"})},
        {"dtype", one_of({"f32", "bf16", "bf16", "f16"})},
        {"state", one_of({"full", "full", "full", "bf16", "compact"})}};
    return with_tensors(work, elements() / 2 + 1);
  }
  Work statistics() {
    const char* stored = random_() % 8 == 0 ? "f8e4m3" : dtype();
    return with_tensors({{"op", "statistics"}, {"dtype", stored}}, elements());
  }
  Work reduce() {
    const int64_t count = elements();
    const int64_t columns = between(1, count);
    return {{"op", "reduce"},     {"kind", one_of({"sum", "mean", "min", "max", "l2"})},
            {"dtype", dtype()},   {"rows", count / columns},
            {"columns", columns}, {"axis", random_() % 2},
            {"offset", offset()}};
  }
  Work draws() {
    const std::string op = one_of({"multinomial", "multinomial", "distinct", "top-p"});
    const int64_t count = elements() / 4 + 16;
    const int64_t categories = between(16, std::min<int64_t>(count, 1 << 24));
    const int64_t draws = op == "top-p" ? 1 : between(1, categories / 4);
    return {{"op", op},
            {"dtype", one_of({"f32", "f32", "bf16", "f16"})},
            {"rows", count / categories},
            {"categories", categories},
            {"draws", draws},
            {"offset", offset()}};
  }
  Work prepared() {
    return {{"op", one_of({"draw-prepared", "update-prepared"})},
            {"rows", 1},
            {"categories", between(64, largest_ / 16)},
            {"draws", between(1, 1 << 16)}};
  }
  Work gather() {
    const int64_t columns = between(1, 8192);
    return {{"op", "gather"},
            {"dtype", dtype()},
            {"rows", elements() / columns + 1},
            {"columns", columns},
            {"requests", elements() / 4 / columns + 1},
            {"offset", offset()}};
  }
  Work fill() {
    return {{"op", one_of({"uniform", "normal", "dropout_mask"})},
            {"dtype", one_of({"f32", "bf16", "f16"})},
            {"count", elements()},
            {"offset", offset()}};
  }
  Work cross_entropy() {
    const int64_t count = elements() / 2 + 2;
    const int64_t classes = between(2, std::min<int64_t>(count, 1 << 18));
    return {{"op", "cross_entropy"},
            {"dtype", one_of({"f32", "bf16", "f16"})},
            {"rows", count / classes},
            {"classes", classes}};
  }
  Work graph() {
    const int64_t fanout = between(2, 32);
    if (random_() % 2 == 0) {
      return {{"op", "neighbours"},
              {"nodes", between(1000, largest_ / 256)},
              {"degree", between(2, 64)},
              {"seeds", between(16, largest_ / 256)},
              {"fanout", fanout}};
    }
    const int64_t columns = between(8, 1024);
    return {{"op", "tree_mean"},
            {"dtype", one_of({"f32", "bf16", "f16"})},
            {"parents", elements() / 2 / columns / fanout + 1},
            {"fanout", fanout},
            {"columns", columns},
            {"offset", offset()}};
  }

  Work train() {
    Sizes widths = {between(4, 2048)};
    for (auto layers = random_() % 4; layers > 0; --layers) widths.push_back(between(16, 1024));
    widths.push_back(between(2, 200));
    return {{"op", "train"},
            {"dtype", one_of({"f32", "bf16"})},
            {"rows", between(1000, 20'000)},
            {"batch", between(16, 2048)},
            {"widths", widths}};
  }

 private:
  int64_t between(int64_t least, int64_t most) {
    const double share = static_cast<double>(random_() >> 11) * 0x1p-53;
    const double ratio = static_cast<double>(most) / static_cast<double>(least);
    return static_cast<int64_t>(static_cast<double>(least) * std::pow(ratio, share));
  }
  // Half are large, where the memory's speed can be reached.
  int64_t elements() { return between(random_() % 2 == 0 ? 16 : largest_ / 8, largest_); }
  int64_t offset() { return random_() % 3 == 0 ? between(1, 8) : 0; }
  const char* one_of(std::initializer_list<const char*> all) {
    return all.begin()[random_() % all.size()];
  }
  const char* dtype() { return one_of({"f32", "f32", "bf16", "bf16", "f16", "f64"}); }

  Work with_tensors(Work work, int64_t total) {
    Sizes sizes(between(1, std::min<int64_t>(total, 500)));
    int64_t shares = 0;
    for (int64_t& size : sizes) shares += size = between(1, 10'000);
    for (int64_t& size : sizes) size = total * size / shares + 1;
    work["sizes"] = sizes;
    work["offset"] = offset();
    return work;
  }

  std::mt19937_64 random_;
  int64_t largest_;
};

std::string name_of(const Work& work) {
  std::string name = work.at("op");
  for (const auto& [key, value] : work.items()) {
    if (key == "op" || (key == "offset" && value == 0)) continue;
    if (key == "sizes") {
      const Sizes sizes = value;
      name += fmt::format("/{}-in-{}", std::reduce(sizes.begin(), sizes.end()), sizes.size());
    } else {
      name += "/" + (value.is_string() ? value.get<std::string>() : key + "=" + value.dump());
    }
  }
  return name;
}

}  // namespace

std::vector<Case> random_cases(uint64_t seed, int count, bool on_gpu) {
  constexpr std::array kKinds = {
      &Sweep::step,     &Sweep::statistics, &Sweep::reduce,        &Sweep::draws,  &Sweep::gather,
      &Sweep::step,     &Sweep::fill,       &Sweep::cross_entropy, &Sweep::reduce, &Sweep::draws,
      &Sweep::prepared, &Sweep::train,      &Sweep::graph};
  Sweep sweep(seed, on_gpu);
  std::vector<Case> cases = {named_cases().front()};  // The limit that shares are of.
  for (int i = 0; i < count; ++i) {
    const Work work = (sweep.*kKinds[i % kKinds.size()])();
    cases.push_back({name_of(work), work});
  }
  return cases;
}

}  // namespace bench
