#pragma once

#include <mutex>

#include "config/document.hpp"
#include "pipeline/group.hpp"
#include "pipeline/parameters.hpp"
#include "pipeline/pipeline.hpp"
#include "registry/factory.hpp"
#include "reports/reports.hpp"

namespace stepwell::detail {

// The parts of one runtime. Its ops and graphs share it, so they may outlive the Runtime.
class Session {
 public:
  enum class Phase { adding, failed, prepared };

  explicit Session(const Document& config);

  uint64_t seed() const { return settings["seed"].integer(); }
  void check_reachable(const Tensor& tensor, const std::string& name) const;
  // The same, but it takes a unified table too, and returns what keeps that alive.
  Owned hold(const Tensor& tensor, const std::string& name, bool may_be_spread) const;
  void expect(Phase expected, const char* function) const;
  // Waits for the device, and delivers its records without throwing for a fault.
  void settle();
  void require_undamaged(const char* action) const;

  std::recursive_mutex mutex;  // Around reports, and whatever they read.
  const Document document;
  const OptionValues settings;
  const int threads;
  const Factory factory;
  const Group group;
  const std::shared_ptr<Backend> backend;

 private:
  std::optional<DeviceScope> constructing_;

 public:
  RunState state;
  TensorTable tensors;
  Parameters parameters;
  Reports reports;
  std::vector<Owned> resources;
  int64_t unnamed_sequences = 0;
  Phase phase = Phase::adding;
  Pipeline pipeline;
};

}  // namespace stepwell::detail
