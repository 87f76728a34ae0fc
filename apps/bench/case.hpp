// A case is data, so that the named ones, the random ones and the peers' all describe work alike.
#pragma once

#include <nlohmann/json.hpp>

namespace bench {

// "op" says which function times it, and the rest are that function's arguments.
using Work = nlohmann::ordered_json;
using Sizes = std::vector<int64_t>;

struct Case {
  std::string name;
  Work work;
  bool gpu_only = false;  // Too large for a CPU, unless it is asked for by its whole name.
};

std::vector<Case> named_cases();
Case optimizer_case(const std::string& type);
std::vector<Case> random_cases(uint64_t seed, int count, bool on_gpu);

Sizes model_sizes(const std::string& model);  // Of its tensors.

}  // namespace bench
