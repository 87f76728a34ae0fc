#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

struct Request {
  std::vector<std::string> filters;
  std::string device = "auto";
  std::string optimizer;
  std::optional<uint64_t> sweep;  // A seed: random cases instead of the named ones.
  int count = 200;
  bool json = false;
};

void run(const Request& request);

}  // namespace bench
