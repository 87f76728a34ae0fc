// The functions that plugins call. abi.h has their contracts.
#include <omp.h>

#include <stepwell/plugin/report.hpp>

#include "session.hpp"
#include "support/log.hpp"

namespace stepwell::detail {
namespace {

Context& self(sw_context* context) { return *static_cast<Context*>(context); }
Session& session(sw_context* context) { return self(context).session; }

void expect_phase(sw_context* context, Context::Phase phase, const char* function) {
  if (self(context).phase == phase) return;
  fail("only a hook can call '", function, "', and only while it ",
       phase == Context::Phase::declaring ? "declares" : "plans");
}

void expect_outside_steps(const char* doing) {
  if (Context::is_enqueueing) fail("it ", doing, " while it enqueues; do that while planning");
}

Parameter& own(const sw_parameter* parameter) {
  return *static_cast<Parameter*>(const_cast<sw_parameter*>(parameter));
}

sw_status option(sw_context* context, const char* name, const sw_value** value) {
  return catch_status([&] { *value = &self(context).options.entry(name).abi; });
}

sw_status allocate(sw_context* context, size_t bytes, const void* initial, void** data) {
  return catch_status([&] {
    expect_outside_steps("allocates");
    *data = self(context).allocate(bytes, initial);
  });
}

sw_status read(sw_context* context, void* to, const void* from, size_t bytes) {
  return catch_status([&] {
    expect_outside_steps("waits for the device");
    session(context).backend->synchronize();
    session(context).backend->copy_now(to, from, bytes);
  });
}

sw_status label(sw_context* context, const char* text, int32_t* id) {
  const bool is_op = context->is_hook == 0;
  return catch_status([&] {
    *id = session(context).reports.label(is_op ? concat(context->name, ": ", text) : text);
  });
}

sw_status random(sw_context* context, sw_random* random) {
  return catch_status([&] { *random = self(context).random(); });
}

sw_status plan(sw_context* context, const char* op, const sw_operands* operands,
               const char* options, sw_task* task) {
  return catch_status([&] {
    const auto child = Context::plan_op(session(context), op, Operands::from_abi(*operands),
                                        options != nullptr ? options : "", &self(context));
    self(context).planned->children.push_back(child);
    *task = {child->planned->tasks[0].self, child->planned->tasks[0].enqueue, nullptr};
  });
}

sw_status side_stream(sw_context* context, sw_stream* stream) {
  return catch_status([&] {
    *stream = self(context)
                  .planned->resources.emplace_back(session(context).backend->create_stream())
                  .get();
  });
}

const sw_named* find(sw_context* context, const char* name) {
  const Named* named = session(context).tensors.find(name);
  if (named == nullptr) return nullptr;
  return &(self(context).runs_ahead ? session(context).pipeline.prefetch.twin(*named) : *named).abi;
}

const sw_named* named(sw_context* context, int32_t id) {
  const auto& all = session(context).tensors.all();
  return id >= 0 && id < std::ssize(all) ? &all[id].abi : nullptr;
}

const sw_parameter* parameter(sw_context* context, int32_t index) {
  return session(context).parameters.at(index);
}

sw_context* hook(sw_context* context, const char* type, int32_t index) {
  for (const auto& hook : session(context).pipeline.hooks()) {
    if (std::string_view(hook.context->schema.name) == type && index-- == 0)
      return hook.context.get();
  }
  return nullptr;
}

sw_status provide(sw_context* context, const sw_declaration* declaration, const sw_named** named) {
  return catch_status([&] {
    expect_phase(context, Context::Phase::declaring, "provide");
    *named = &session(context)
                  .tensors.provide(*declaration, concat("the hook '", context->name, "'"))
                  .abi;
  });
}

sw_status claim(sw_context* context, const sw_parameter* parameter, double largest_gradient) {
  return catch_status([&] {
    expect_phase(context, Context::Phase::declaring, "claim");
    own(parameter).claim(context->name, largest_gradient);
  });
}

sw_status slice(sw_context* context, const sw_parameter* parameter, const sw_slice* slices,
                int32_t count) {
  return catch_status([&] {
    expect_phase(context, Context::Phase::declaring, "slice");
    own(parameter).set_slices({slices, slices + count});
  });
}

sw_status schedule(sw_context* context, int32_t stage, sw_task task) {
  return catch_status([&] {
    self(context).planned->tasks.push_back(task);
    expect_phase(context, Context::Phase::planning, "schedule");
    session(context).pipeline.schedule(stage, self(context), task);
  });
}

sw_status listen(sw_context* context, const sw_listener* listener) {
  return catch_status([&] {
    self(context).planned->listeners.push_back(*listener);
    expect_phase(context, Context::Phase::planning, "listen");
    if (listener->record != nullptr) session(context).reports.listeners.push_back(*listener);
  });
}

sw_status output(sw_context* context, const char* name, const sw_named** named) {
  return catch_status([&] {
    expect_phase(context, Context::Phase::planning, "output");
    *named = &self(context).output(session(context).tensors.get(name)).abi;
  });
}

void parallel_for(sw_context* context, int64_t count, void (*body)(void*, int64_t), void* state) {
  if (count == 1) return body(state, 0);
  const int limit = session(context).threads;
#pragma omp parallel for schedule(guided) num_threads(limit > 0 ? limit : omp_get_max_threads())
  for (int64_t index = 0; index < count; ++index) body(state, index);
}

sw_status order(sw_context* context, sw_stream earlier, sw_stream later) {
  return catch_status([&] { session(context).backend->order(earlier, later); });
}

void report(sw_context* context, const sw_record* record) {
  kit::Reporter{context->step, context->ring, context->is_hook != 0}.report(*record);
}

void log_line(sw_context* /*context*/, const char* line) {
  catch_status([&] { log(Severity::info, line); });
}

void annotate(sw_context* context, int32_t id, const char* text) {
  session(context).reports.notes[id] = text;
}

}  // namespace

const sw_host& host_table() {
  static constexpr sw_host kTable = {.size = sizeof(sw_host),
                                     .abi_version = SW_ABI_VERSION,
                                     .option = option,
                                     .allocate = allocate,
                                     .read = read,
                                     .label = label,
                                     .random = random,
                                     .plan = plan,
                                     .side_stream = side_stream,
                                     .find = find,
                                     .named = named,
                                     .parameter = parameter,
                                     .hook = hook,
                                     .provide = provide,
                                     .claim = claim,
                                     .slice = slice,
                                     .schedule = schedule,
                                     .listen = listen,
                                     .output = output,
                                     .parallel_for = parallel_for,
                                     .order = order,
                                     .report = report,
                                     .log = log_line,
                                     .annotate = annotate};
  return kTable;
}

}  // namespace stepwell::detail
