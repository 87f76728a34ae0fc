#include <fmt/format.h>

#include <set>

#include "commands.hpp"
#include "inspect/run_reader.hpp"
#include "terminal.hpp"

namespace app {
namespace {

constexpr double kLargestF16 = 65504;
constexpr double kFlushedShare = 0.05;  // More zeros than the other run, as a share of all values.

bool differ(double a, double b, double tolerance) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) != std::isnan(b);
  return std::fabs(a - b) > tolerance * std::max(std::fabs(a), std::fabs(b));
}

// Keeps the first line of each kind, in the order that they came up.
class Findings {
 public:
  template <class Describe>
  void note(const std::string& kind, const Describe& describe) {
    if (kinds_.insert(kind).second) lines.push_back(describe());
  }
  std::vector<std::string> lines;

 private:
  std::set<std::string> kinds_;
};

struct Side {
  explicit Side(const RunReader& run)
      : name(run.name()), metrics(run.metrics()), statistics(run.statistics()) {}

  // The tensors that were recorded at a step, by name.
  std::map<std::string, const Json*> tensors_at(int64_t step) {
    std::map<std::string, const Json*> tensors;
    if (!statistics.seek(step)) return tensors;
    for (const Json& tensor : (*statistics).at("tensors")) tensors[tensor.at("name")] = &tensor;
    return tensors;
  }

  // A row has the scale that the next step will use.
  double unscaled_norm(const std::string& tensor_name, const Json& tensor) const {
    const double scale =
        std::isnan(previous_scale) ? number_in(*metrics, "loss_scale") : previous_scale;
    return number_in(tensor, "norm") /
           (tensor_name.ends_with(".grad") && !std::isnan(scale) ? scale : 1);
  }

  void advance() {
    previous_scale = number_in(*metrics, "loss_scale");
    metrics.next();
  }

  std::string name;
  Rows metrics, statistics;
  double previous_scale = NAN;
};

class Comparison {
 public:
  Comparison(const RunReader& first, const RunReader& second, double tolerance)
      : a_(first), b_(second), tolerance_(tolerance) {
    while (a_.metrics && b_.metrics) {
      const int64_t step = std::min(a_.metrics.step(), b_.metrics.step());
      if (a_.metrics.step() == b_.metrics.step()) {
        ++shared_steps;
        compare_metrics(step);
        compare_tensors(step);
      }
      for (Side* side : {&a_, &b_}) {
        if (side->metrics.step() == step) side->advance();
      }
    }
  }

  int64_t shared_steps = 0;
  Findings partings, ranges;

 private:
  void compare_metrics(int64_t step) {
    const Json& a = *a_.metrics;
    const Json& b = *b_.metrics;
    if (a.value("skipped", false) != b.value("skipped", false)) {
      partings.note("skip", [&] {
        return fmt::format("step {}: only {} skips it", step,
                           a.value("skipped", false) ? a_.name : b_.name);
      });
    }
    for (const auto& item : a.items()) {
      const std::string& key = item.key();
      if (key == "updates" || key == "loss_scale" || !b.contains(key)) continue;
      const double first = number_in(a, key);
      const double second = number_in(b, key);
      if (differ(first, second, 0)) {
        partings.note("bits", [&] {
          return fmt::format("step {}: first difference, in {}: {} and {}", step, key, first,
                             second);
        });
      }
      if (differ(first, second, tolerance_)) {
        partings.note("metric " + key, [&] { return apart(step, key, first, second); });
      }
    }
  }

  void compare_tensors(int64_t step) {
    const auto in_a = a_.tensors_at(step);
    const auto in_b = b_.tensors_at(step);
    note_overflows(step, a_.name, in_a);
    note_overflows(step, b_.name, in_b);
    if (in_a.empty()) return;
    for (const Json& a : (*a_.statistics).at("tensors")) {  // In the order of execution.
      const std::string name = a.at("name");
      if (!in_b.contains(name)) continue;
      const Json& b = *in_b.at(name);
      const double first = a_.unscaled_norm(name, a);
      const double second = b_.unscaled_norm(name, b);
      if (differ(first, second, tolerance_)) {
        partings.note("tensor", [&] {
          return apart(step, "the first tensor to part, '" + name + "', has a norm that", first,
                       second);
        });
      }
      note_underflow(step, name, a_.name, a, b);
      note_underflow(step, name, b_.name, b, a);
    }
  }

  void note_overflows(int64_t step, const std::string& run,
                      const std::map<std::string, const Json*>& tensors) {
    for (const auto& entry : tensors) {
      const std::string& name = entry.first;
      const Json& tensor = *entry.second;
      const double bad = number_in(tensor, "nan") + number_in(tensor, "inf");
      const double largest = std::max(number_in(tensor, "max"), -number_in(tensor, "min"));
      if (bad > 0) {
        ranges.note("over " + run + name, [&] {
          return fmt::format("'{}' overflows in {} at step {}: {} values are not finite", name, run,
                             step, bad);
        });
      } else if (largest > kLargestF16) {
        ranges.note("wide " + run + name, [&] {
          return fmt::format("'{}' would overflow f16 in {} at step {}: it reaches {:.4g}", name,
                             run, step, largest);
        });
      }
    }
  }

  void note_underflow(int64_t step, const std::string& name, const std::string& run,
                      const Json& own, const Json& other) {
    const auto zeros = [](const Json& tensor) {
      return number_in(tensor, "zero") / number_in(tensor, "numel");
    };
    if (own.at("dtype") == other.at("dtype") || own.at("dtype") == "f32" ||
        !(zeros(own) > zeros(other) + kFlushedShare))
      return;
    ranges.note("under " + run + name, [&] {
      return fmt::format("'{}' underflows in {} at step {}: {:.0f}% of it is zero, against {:.0f}%",
                         name, run, step, 100 * zeros(own), 100 * zeros(other));
    });
  }

  std::string apart(int64_t step, const std::string& what, double first, double second) const {
    return fmt::format("step {}: {} differs by more than {:g}%: {:.6g} and {:.6g}", step, what,
                       100 * tolerance_, first, second);
  }

  Side a_, b_;
  double tolerance_;
};

void print_section(const char* title, const std::vector<std::string>& lines, const char* if_none) {
  say(lines.empty() ? if_none : title);
  for (const std::string& line : lines) say("  " + line);
}

}  // namespace

void compare(const std::filesystem::path& first, const std::filesystem::path& second,
             double tolerance) {
  const RunReader runs[] = {RunReader(first), RunReader(second)};
  const Comparison comparison(runs[0], runs[1], tolerance);
  say(fmt::format("{} and {} have {} steps in common.", runs[0].name(), runs[1].name(),
                  comparison.shared_steps));
  for (const RunReader& run : runs) {
    if (const Json fault = run.fault(); !fault.is_null())
      say(run.name() + " halted at " + fault.value("message", ""));
  }
  if (comparison.shared_steps == 0) return;
  print_section("Where they part:", comparison.partings.lines, "They do not part.");
  print_section("Overflow and underflow:", comparison.ranges.lines,
                "No recorded tensor overflows or underflows.");
}

}  // namespace app
