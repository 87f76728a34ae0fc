#include "pipeline/pipeline.hpp"

#include "session.hpp"
#include "support/suggest.hpp"

namespace stepwell::detail {
namespace {

bool is_always_on(const sw_hook& hook) { return (hook.schema->traits & SW_ALWAYS_ON) != 0; }
bool is_live(const OptionValues::Entry& entry) {
  return (entry.option.flags & SW_OPTION_LIVE) != 0;
}

Node identity(const std::string& type, const std::string& name) {
  Node entry;
  entry.put("type", Node::of(Node::Kind::scalar, {}, type));
  entry.put("name", Node::of(Node::Kind::scalar, {}, name));
  return entry;
}

}  // namespace

Pipeline::Pipeline(Session& session) : prefetch(session), session_(session) {
  for (Node& entry : session.document.hooks()) add(std::move(entry));
  for (const auto& [type, entry] : session.factory.hooks()) {
    if (!is_always_on(*entry.definition)) continue;
    const auto listed = std::ranges::count(hooks_, entry.definition, &Hook::definition);
    require(listed <= 1, "only one '", type, "' hook can be listed");
    if (listed == 0) add(identity(type, type));
  }
  std::ranges::stable_sort(hooks_, {}, [](const Hook& hook) {
    return is_always_on(*hook.definition) ? 0 : hook.definition->join != nullptr ? 1 : 2;
  });
}

void Pipeline::add(Node entry) {
  const Node type = *entry.find("type");
  const std::string name = entry.find("name")->text;
  const sw_hook* definition = nullptr;
  try {
    definition = &session_.factory.hook(type.text);
  } catch (const Error& error) {
    refuse(type.place, ": ", error.what());
  }
  for (const Hook& other : hooks_) {
    require(other.context->own_name != name, type.place, ": two hooks are named '", name,
            "'; give one another 'name'");
  }

  std::erase_if(entry.children,
                [](const Node& child) { return child.key == "type" || child.key == "name"; });
  const std::string owner = concat("the hook '", name, "'");
  auto context =
      std::make_unique<Context>(session_, *definition->schema, name,
                                OptionValues(options_of(*definition->schema), entry, owner,
                                             session_.document.defaults_for(type.text)));
  context->title = type.place.source ? concat(type.place, ": ", owner) : owner;
  context->sequence = name;
  context->is_hook = 1;
  context->draws_by_rank = (definition->schema->traits & SW_DRAWS_BY_RANK) != 0;
  mirror_options(*context);
  hooks_.push_back({definition, std::move(context)});
}

// Kernel arguments freeze at capture, so kernels read their numbers from device memory.
void Pipeline::mirror_options(Context& hook) {
  std::vector<double> numbers;
  auto entries = hook.options.entries();
  const auto is_numeric = [](const OptionValues::Entry& entry) {
    return entry.option.type < SW_STRING;
  };
  for (const auto& entry : entries) {
    if (is_numeric(entry)) numbers.append_range(entry.numbers);
  }
  auto* next = static_cast<double*>(hook.allocate(numbers.size() * sizeof(double), numbers.data()));
  for (auto& entry : entries) {
    if (!is_numeric(entry)) continue;
    entry.abi.on_device = next;
    if (is_live(entry)) {
      session_.tensors.add(concat(hook.name, ".", entry.option.name),
                           Tensor(next, DType::f64, {entry.abi.count}, session_.backend->device), 0,
                           concat("the hook '", hook.name, "'"));
    }
    next += entry.abi.count;
  }
}

Node Pipeline::resolved() const {
  Node list = Node::of(Node::Kind::list);
  for (const Hook& hook : hooks_) {
    hook.context->options.write_into(
        list.children.emplace_back(identity(hook.definition->schema->name, hook.context->name)));
  }
  return list;
}

void Pipeline::run_pass(const Hook& hook, Context::Phase phase) {
  Context& context = *hook.context;
  const auto pass =
      phase == Context::Phase::declaring ? hook.definition->declare : hook.definition->plan;
  if (pass == nullptr) return;
  context.phase = phase;
  context.attribute([&] { throw_status(pass(hook.definition->self, &context)); });
  context.phase = Context::Phase::idle;
}

void Pipeline::prepare() {
  session_.parameters.check_layout();
  for (const Hook& hook : hooks_) run_pass(hook, Context::Phase::declaring);
  session_.parameters.check_claims();
  session_.tensors.publish();
  for (const Hook& hook : hooks_) hook.context->declared = hook.context->planned;
  plan();
}

void Pipeline::plan() {
  const bool prefetches = session_.settings["prefetch"].flag();
  const Owned old_bindings = session_.tensors.bind_afresh();
  if (was_captured_) stale_.push_back(old_bindings);
  stages_ = {};
  prefetch.drop_tasks();
  session_.reports.listeners.clear();
  for (const Hook& hook : hooks_) {
    Context& context = *hook.context;
    if (was_captured_) stale_.push_back(context.planned);
    context.planned = std::make_shared<Plan>();
    context.generation = session_.state.generation();
    context.bindings = session_.tensors.bindings();
    context.statistics = session_.tensors.statistics();
  }
  was_captured_ = false;
  for (const Hook& hook : hooks_) {
    // Hooks keep their order, so none runs ahead of one that cannot.
    hook.context->runs_ahead = prefetches && (hook.context->schema.traits & SW_RUNS_AHEAD) != 0 &&
                               stages_[SW_STAGE_BATCH].empty();
    run_pass(hook, Context::Phase::planning);
  }
  if (stages_[SW_STAGE_COMMIT].empty())
    fail("no hook commits steps; the built-in plugins are incomplete");
  session_.state.commit();
  if (prefetches) prefetch.plan();
}

void Pipeline::schedule(int32_t stage, const Context& hook, const sw_task& task) {
  if (hook.runs_ahead && stage == SW_STAGE_BATCH) return prefetch.add_task(hook, task);
  stages_.at(stage).emplace_back(&hook, task);
}

void Pipeline::begin_step(Stream stream) {
  prefetch.advance(stream);
  run(SW_STAGE_BATCH, SW_STAGE_BATCH, stream);
}

// The guard's scan only reads, so the next batch may still be made beside it. Any other hook might
// write what that is drawn from, or compare faults with other ranks.
void Pipeline::end_step(Stream stream) {
  const bool only_scans = stages_[SW_STAGE_GRADIENTS].empty() && stages_[SW_STAGE_SCAN].size() == 1;
  const int32_t joined = only_scans ? SW_STAGE_DECIDE : SW_STAGE_GRADIENTS;
  run(SW_STAGE_GRADIENTS, joined - 1, stream);
  prefetch.join(stream);
  run(joined, SW_STAGE_COMMIT, stream);
}

void Pipeline::run(int32_t first_stage, int32_t last_stage, Stream stream) {
  was_captured_ = was_captured_ || session_.backend->is_capturing(stream);
  for (int32_t stage = first_stage; stage <= last_stage; ++stage) {
    for (const auto& [hook, task] : stages_[stage]) hook->enqueue(task, stream);
  }
}

template <class Function, class... Arguments>
void Pipeline::tell(Function sw_listener::* event, Arguments... arguments) const {
  for (const Hook& hook : hooks_) {
    for (const sw_listener& listener : hook.context->planned->listeners) {
      if (listener.*event == nullptr) continue;
      hook.context->attribute(
          [&] { throw_status((listener.*event)(listener.self, arguments...)); });
    }
  }
}

void Pipeline::probe(const Named& probe, Stream stream) {
  was_captured_ = was_captured_ || session_.backend->is_capturing(stream);
  const sw_binding binding = session_.tensors.binding(probe);
  tell(&sw_listener::probe, &probe.abi, &binding, stream);
}

void Pipeline::gradient_ready(const Named& gradient, Stream stream) const {
  tell(&sw_listener::ready, &gradient.abi, stream);
}

void Pipeline::set_hyperparameter(const std::string& name, const std::vector<double>& values,
                                  Stream stream) {
  std::vector<std::string> names;
  for (const Hook& hook : hooks_) {
    for (const auto& entry : hook.context->options.entries()) {
      if (!is_live(entry)) continue;
      if (names.emplace_back(hook.context->own_name + "." + entry.option.name) != name) continue;
      const auto fits = [&](double value) {
        return is_in_range(entry.option, value) &&
               (entry.option.type == SW_NUMBER || value == std::floor(value));
      };
      require(values.size() == entry.numbers.size() && std::ranges::all_of(values, fits), "'", name,
              "' must be ", describe_type(entry.option));
      require((entry.option.flags & SW_OPTION_ZERO_IS_OFF) == 0 || entry.numbers[0] != 0 ||
                  values[0] == 0,
              "'", name, "' is zero in the config, so it has no state and must stay zero");
      return session_.backend->copy(session_.tensors.get(name).tensor.data(), values.data(),
                                    values.size() * sizeof(double), stream);
    }
  }
  refuse("'", name, "' is not a hyperparameter that can change in a run", suggest(name, names));
}

}  // namespace stepwell::detail
