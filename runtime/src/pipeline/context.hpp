#pragma once

#include "config/option_values.hpp"
#include "device/backend.hpp"

namespace stepwell::detail {

class Session;
struct Named;

class Context;

// What an op or a hook has allocated and planned.
struct Plan {
  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();

  std::vector<Owned> resources;
  std::vector<std::shared_ptr<Context>> children;
  std::vector<sw_task> tasks;
  std::vector<sw_listener> listeners;
};

// The runtime's side of one planned op or one hook.
class Context : public sw_context {
 public:
  enum class Phase { idle, declaring, planning };

  Context(Session& session, const sw_schema& schema, std::string name, OptionValues options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Looks the op up in the factory, and plans it. A `parent` lends it its random sequence.
  static std::shared_ptr<Context> plan_op(Session& session, const std::string& op,
                                          const Operands& operands, const std::string& options,
                                          const Context* parent);

  void* allocate(size_t bytes, const void* initial);
  const Named& output(const Named& named) const;  // Where its tasks write that tensor.
  sw_random random();
  void enqueue(const sw_task& task, Stream stream) const;
  void enqueue(Stream stream) const { enqueue(planned->tasks[0], stream); }  // An op's.
  static inline thread_local bool is_enqueueing = false;

  // Runs `body`, and puts `title` in front of any error from it.
  template <class Body>
  void attribute(const Body& body) const {
    try {
      body();
    } catch (const Error& error) {
      throw Error(error.kind(), concat(title, ": ", error.what()));
    }
  }

  Session& session;
  const sw_schema& schema;
  const std::string own_name;
  OptionValues options;
  std::string title;
  std::string sequence;  // The name of its random sequence; empty if it is not kept.
  Phase phase = Phase::idle;
  bool runs_ahead = false, draws_by_rank = false;
  std::shared_ptr<Plan> declared;  // A hook's, from before it plans.
  std::shared_ptr<Plan> planned = std::make_shared<Plan>();

 private:
  const Context* first_unsafe_to_capture() const;
};

const sw_host& host_table();

}  // namespace stepwell::detail
