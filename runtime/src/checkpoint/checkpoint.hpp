// A run's whole state as one safetensors file. docs/checkpoints.md has the format.
#pragma once

#include <stepwell/stepwell.hpp>

namespace stepwell::detail {

void save_checkpoint(Session& session, const std::filesystem::path& path, const Metadata& metadata);
Metadata load_checkpoint(Session& session, const std::filesystem::path& path);
UnmatchedNames load_weights(Session& session, const std::filesystem::path& path);

}  // namespace stepwell::detail
