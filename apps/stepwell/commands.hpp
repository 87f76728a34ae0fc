#pragma once

#include <filesystem>
#include <stepwell/stepwell.hpp>

namespace app {

struct TrainRequest {
  std::filesystem::path config_file, output, from;
  bool resume = false;
};

void train(const stepwell::Config& config, const TrainRequest& request);
void validate(const stepwell::Config& config);

enum class ListFormat { text, json };
void list_plugins(const stepwell::Config& config, ListFormat format);

}  // namespace app
