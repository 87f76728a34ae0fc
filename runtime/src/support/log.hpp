#pragma once

#include <stepwell/stepwell.hpp>

namespace stepwell::detail {

void log(Severity severity, const std::string& line);

}  // namespace stepwell::detail
