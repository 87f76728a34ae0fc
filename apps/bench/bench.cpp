#include "bench.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "case.hpp"

namespace bench {

void run(const Request& request) {
  std::vector<Case> cases;
  for (const auto add : {add_optimizer_cases, add_numerics_cases, add_sampling_cases,
                         add_gather_cases, add_training_cases}) {
    add(cases);
  }
  if (!request.optimizer.empty()) cases.push_back(optimizer_case(request.optimizer));
  const sw::Runtime probe(configure(request.device));
  std::set<std::string> names;
  for (const Case& each : cases) names.insert(each.name);
  std::erase_if(cases, [&](const Case& each) {
    const auto& filters = request.filters;
    if (std::ranges::count(filters, each.name) > 0) return false;
    // A whole name selects that case alone, though others may begin with it.
    const auto selects = [&](const std::string& filter) {
      return sw::matches(filter, each.name.c_str()) ||
             (each.name.starts_with(filter) && !names.contains(filter));
    };
    return (each.gpu_only && !probe.device().is_cuda()) ||
           (!filters.empty() && std::ranges::none_of(filters, selects));
  });
  sw::require(!cases.empty(), "no case matches; names are such as step/gpt2 and gather/device/32B");

  fmt::print(stderr, "device: {}\n", probe.device_description());
  auto results = nlohmann::ordered_json::array();
  for (const Case& each : cases) {
    const double time = each.run(probe.device().name());
    results.push_back({{"case", each.name}, {"us", time}});
    if (!request.json) fmt::print("{:<44}{:>12.1f} us\n", each.name, time);
    std::fflush(stdout);
  }
  if (request.json) fmt::print("{}\n", results.dump(2));
}

}  // namespace bench
