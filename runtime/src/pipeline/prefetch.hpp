#pragma once

#include <map>

#include "pipeline/context.hpp"
#include "pipeline/tensor_table.hpp"

namespace stepwell::detail {

// Makes each batch during the step before it, on a second stream. Its hooks write to twins of their
// tensors and random counters, which begin_step copies to the real ones. So whatever the caller, a
// halt or a checkpoint sees is as it would be without prefetching.
class Prefetch {
 public:
  explicit Prefetch(Session& session) : session_(session) {}

  // While hooks plan.
  const Named& add_twin(const Named& named);
  const Named& twin(const Named& named) const;  // Itself, if it has none.
  void add_task(const Context& hook, const sw_task& task) { tasks_.emplace_back(&hook, task); }
  void drop_tasks() { tasks_.clear(); }
  void plan();

  // These do nothing unless it was planned.
  void restart();  // Makes the next batch now, from the real counters.
  void advance(Stream stream);
  void join(Stream stream);

 private:
  void make_batch() const;

  Session& session_;
  std::map<int32_t, Named> twins_;  // By id.
  std::vector<std::pair<const Context*, sw_task>> tasks_;
  std::shared_ptr<Context> hand_over_;
  Owned side_;
  bool forked_ = false;
};

}  // namespace stepwell::detail
