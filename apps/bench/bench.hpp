#pragma once

#include <string>
#include <vector>

namespace bench {

struct Request {
  std::vector<std::string> filters;
  std::string device = "auto";
  std::string optimizer;
  bool json = false;
};

void run(const Request& request);

}  // namespace bench
