#pragma once

#include <string>
#include <vector>

namespace stepwell::detail {

// The end of a message about an unknown name: "; did you mean 'x'?", or the names there are.
std::string suggest(const std::string& unknown, const std::vector<std::string>& known);

}  // namespace stepwell::detail
