#pragma once

#include <filesystem>
#include <stepwell/stepwell.hpp>

#include "data/examples.hpp"

namespace app {

struct TrainRequest {
  std::filesystem::path config_file, output, from;
  bool resume = false;
};

void train(const stepwell::Config& config, const TrainRequest& request);
void validate(const stepwell::Config& config);

struct PredictRequest {
  std::filesystem::path run;
  Source source;
  std::string device = "auto";
};

void predict(const PredictRequest& request);

enum class ListFormat { text, json };
void list_plugins(const stepwell::Config& config, ListFormat format);
void print_reference(const stepwell::Config& config);
void test_plugin(const std::filesystem::path& file);

void check_file(const std::filesystem::path& file, ListFormat format);
void compare(const std::filesystem::path& first, const std::filesystem::path& second,
             double tolerance);
void report(const std::filesystem::path& folder);

}  // namespace app
