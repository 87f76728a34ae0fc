#include "bench.hpp"

#include <fmt/format.h>

#include <set>

#include "trial.hpp"

namespace bench {
namespace {

void keep_selected(std::vector<Case>& cases, const std::vector<std::string>& filters, bool on_gpu) {
  std::set<std::string> names;
  for (const Case& each : cases) names.insert(each.name);
  std::erase_if(cases, [&](const Case& each) {
    if (std::ranges::contains(filters, each.name)) return false;
    // A whole name selects that case alone, though others may begin with it.
    const auto selects = [&](const std::string& filter) {
      return sw::matches(filter, each.name.c_str()) ||
             (each.name.starts_with(filter) && !names.contains(filter));
    };
    return (each.gpu_only && !on_gpu) ||
           (!filters.empty() && std::ranges::none_of(filters, selects));
  });
  sw::require(!cases.empty(), "no case matches; names are such as step/gpt2 and gather/device/32B");
}

std::string column(double value, const char* unit) {
  return std::isnan(value) ? std::string(20, ' ') : fmt::format("{:>11.1f} {:<8}", value, unit);
}

}  // namespace

void run(const Request& request) {
  const sw::Runtime probe(Trial{{}, request.device, true}.configure());
  const bool on_gpu = probe.device().is_cuda();
  auto cases = request.sweep ? random_cases(*request.sweep, request.count, on_gpu) : named_cases();
  if (!request.optimizer.empty()) cases.push_back(optimizer_case(request.optimizer));
  keep_selected(cases, request.filters, on_gpu);
  TimedByOp ops;
  for (const auto add : {add_optimizer_ops, add_numerics_ops, add_sampling_ops, add_gather_ops,
                         add_graph_ops, add_training_ops}) {
    add(ops);
  }

  fmt::print(stderr, "device: {}\n", probe.device_description());
  std::vector<std::string> rows;
  for (const auto& [name, work, gpu_only] : cases) {
    Timing timing{};
    try {
      timing = ops.at(work.at("op"))({work, probe.device().name(), request.sweep.has_value()});
    } catch (const sw::Error& error) {
      throw sw::Error(error.kind(), name + ": " + error.what());
    }
    rows.push_back(Work{
        {"case", name},
        {"us", timing.us},
        {"eager_us", timing.eager_us},
        {"bytes", timing.bytes},
        {"work", work}}.dump());
    if (request.json) continue;
    fmt::print("{:<46}{}{}{}\n", name, column(timing.us, "us"), column(timing.eager_us, "us eager"),
               column(timing.bytes / timing.us / 1e3, "GB/s"));
    std::fflush(stdout);
  }
  if (request.json) fmt::print("[{}]\n", fmt::join(rows, ",\n "));
}

}  // namespace bench
