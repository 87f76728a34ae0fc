#pragma once

#include <stepwell/stepwell.hpp>

namespace stepwell::detail {

// Carries each parameter's state to its new rows, and has the hooks plan again. A change that is
// refused leaves everything as it was.
void resize_parameters(Session& session, const std::vector<Resize>& changes);

}  // namespace stepwell::detail
