#pragma once

#include <stepwell/stepwell.hpp>

#include "pipeline/tensor_table.hpp"

namespace stepwell::detail {

// The host's end of the report ring: it turns records into callbacks, log lines and errors.
class Reports {
 public:
  Reports(Backend& backend, const TensorTable& tensors, int64_t capacity);

  sw_ring ring() const;
  int32_t label(const std::string& text);

  std::function<void(const StepRecord&)> on_step;
  std::vector<sw_listener> listeners;
  std::map<int32_t, std::string> notes;  // By tensor id; -1 is for the others.
  Status status;                         // As of the last record delivered.
  bool counts_steps = false;

  // Delivers the records that have arrived. It never waits.
  void drain();
  // Reads from the device what dropped records would have said.
  void refresh_status(const sw_step& step);
  std::optional<Fault> fault() const;
  std::vector<StepRecord> history() const;
  void clear_fault();

 private:
  struct Header {
    uint64_t read;
    sw_record first_fault;
  };

  Header& header() const { return *static_cast<Header*>(header_.get()); }
  std::string describe(const sw_record& record) const;
  void tell_listeners(const sw_record& record) const;
  void deliver(const sw_record& record);
  void note_metric(std::string_view name, double value);

  Backend& backend_;
  const TensorTable& tensors_;
  uint64_t capacity_;
  Owned header_, records_, counts_;
  std::vector<std::string> texts_;
  std::unordered_map<std::string, int32_t> labels_;
  StepRecord pending_;
  bool fault_told_ = false;
};

}  // namespace stepwell::detail
