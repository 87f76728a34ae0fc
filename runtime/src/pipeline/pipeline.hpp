#pragma once

#include "pipeline/prefetch.hpp"

namespace stepwell::detail {

// The configured hooks, and the tasks that they scheduled in each stage.
class Pipeline {
 public:
  struct Hook {
    const sw_hook* definition;
    std::unique_ptr<Context> context;
  };

  explicit Pipeline(Session& session);

  const std::vector<Hook>& hooks() const { return hooks_; }
  Node resolved() const;

  void prepare();
  void plan();  // Again, after parameters have changed size.
  void schedule(int32_t stage, const Context& hook, const sw_task& task);
  void begin_step(Stream stream);
  void end_step(Stream stream);
  void probe(const Named& probe, Stream stream);
  void gradient_ready(const Named& gradient, Stream stream) const;
  void set_hyperparameter(const std::string& name, const std::vector<double>& values,
                          Stream stream);

  Prefetch prefetch;

 private:
  void run(int32_t first_stage, int32_t last_stage, Stream stream);
  static void run_pass(const Hook& hook, Context::Phase phase);
  template <class Function, class... Arguments>
  void tell(Function sw_listener::* event, Arguments... arguments) const;
  void add(Node entry);
  void mirror_options(Context& hook);

  Session& session_;
  std::vector<Hook> hooks_;
  std::array<std::vector<std::pair<const Context*, sw_task>>, SW_STAGE_COUNT> stages_;
  // A caller's graph may be launched at any later time, and must still find its tables.
  bool was_captured_ = false;
  std::vector<Owned> stale_;
};

}  // namespace stepwell::detail
