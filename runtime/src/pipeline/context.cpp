#include "pipeline/context.hpp"

#include <xxhash.h>

#include "session.hpp"

namespace stepwell::detail {

Context::Context(Session& session, const sw_schema& schema, std::string name, OptionValues options)
    : sw_context{sizeof(sw_context),
                 &host_table(),
                 nullptr,
                 static_cast<int32_t>(session.backend->device.kind),
                 session.backend->device.ordinal,
                 session.backend->multiprocessors,
                 0,
                 session.state.on_device(),
                 session.reports.ring(),
                 &session.group,
                 session.state.generation(),
                 nullptr,
                 nullptr},
      session(session),
      schema(schema),
      own_name(std::move(name)),
      options(std::move(options)),
      title(own_name) {
  this->name = own_name.c_str();
}

Plan::~Plan() {
  for (const sw_listener& listener : listeners) {
    if (listener.destroy != nullptr) listener.destroy(listener.self);
  }
  for (const sw_task& task : tasks) {
    if (task.destroy != nullptr) task.destroy(task.self);
  }
}

std::shared_ptr<Context> Context::plan_op(Session& session, const std::string& op,
                                          const Operands& operands, const std::string& options,
                                          const Context* parent) {
  const auto& keyed = operands.inputs.empty() ? operands.outputs : operands.inputs;
  require(!keyed.empty(), op, ": needs at least one tensor");
  const sw_op& definition = session.factory.op(op, session.backend->device.kind, keyed[0].dtype());
  const bool reads_tables = (definition.schema->traits & SW_READS_TABLES) != 0;
  std::vector<Owned> tables;
  tables.reserve(operands.inputs.size());
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    tables.push_back(
        session.hold(operands.inputs[i], concat(op, ": input ", i + 1), reads_tables && i == 0));
  }
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    tables.push_back(session.hold(operands.outputs[i], concat(op, ": output ", i + 1), false));

  const Node given = parse_yaml(options, {op, std::filesystem::current_path(), false});
  auto context =
      std::make_shared<Context>(session, *definition.schema, op,
                                OptionValues(options_of(*definition.schema), given, "its options"));
  context->planned->resources = std::move(tables);
  context->draws_by_rank = parent == nullptr || parent->draws_by_rank;
  if (parent != nullptr) {
    context->sequence = parent->sequence;
    context->runs_ahead = parent->runs_ahead;
  }
  if (const Node* name = given.find("name")) context->sequence = name->text;
  context->attribute([&] {
    operands.with_abi([&](const sw_operands& abi) {
      sw_task task{};
      throw_status(definition.plan(definition.self, context.get(), &abi, &task));
      context->planned->tasks.push_back(task);
    });
  });
  return context;
}

void* Context::allocate(size_t bytes, const void* initial) {
  void* data = planned->resources.emplace_back(session.backend->allocate(bytes)).get();
  if (initial != nullptr) session.backend->copy_now(data, initial, bytes);
  return data;
}

const Named& Context::output(const Named& named) const {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the tensor table owns it.
  return runs_ahead ? session.pipeline.prefetch.add_twin(named) : named;
}

sw_random Context::random() {
  const auto key = [&](const std::string& text) {
    const std::string own =
        draws_by_rank && group->rank > 0 ? concat("rank ", group->rank, " ", text) : text;
    return XXH3_64bits_withSeed(own.data(), own.size(), session.seed());
  };
  if (!sequence.empty()) {
    const Named& counter = output(session.tensors.random_counter(sequence));
    return {key("named " + sequence), counter.tensor.data<uint64_t>()};
  }
  return {key(concat("unnamed ", session.unnamed_sequences++)),
          static_cast<uint64_t*>(allocate(sizeof(uint64_t), nullptr))};
}

const Context* Context::first_unsafe_to_capture() const {
  if ((schema.traits & SW_CAPTURE_SAFE) == 0) return this;
  for (const auto& child : planned->children) {
    if (const Context* unsafe = child->first_unsafe_to_capture()) return unsafe;
  }
  return nullptr;
}

void Context::enqueue(const sw_task& task, Stream stream) const {
  const DeviceScope scope(*session.backend, name);
  attribute([&] {
    if (const Context* unsafe = first_unsafe_to_capture()) {
      require(!session.backend->is_capturing(stream), "'", unsafe->schema.name,
              "' is not capture-safe; run it eagerly, outside the graph");
    }
    is_enqueueing = true;
    const sw_status status = task.enqueue(task.self, stream);
    is_enqueueing = false;
    throw_status(status);
  });
}

}  // namespace stepwell::detail
