// The embedding interface: it checks each call, and hands it to a part of the session.
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/safetensors.hpp"
#include "pipeline/resize.hpp"
#include "session.hpp"

namespace stepwell {
namespace {

using detail::DeviceScope;
using detail::Session;
using Phase = Session::Phase;

// For calls that touch what poll() does, which another thread may be in.
class Call {
 public:
  Call(Session& session, const char* function, std::optional<Phase> phase = {})
      : lock_(session.mutex), scope_(*session.backend, function) {
    if (phase) session.expect(*phase, function);
  }

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  DeviceScope scope_;
};

void add_named(Session& session, const char* function, const std::string& name,
               const Tensor& tensor, uint32_t roles) {
  const Call call(session, function, Phase::adding);
  const detail::Owned table = session.hold(tensor, concat("the tensor '", name, "'"), roles == 0);
  session.tensors.add(name, tensor, roles, detail::Named::kCaller).memory = table;
}

// A captured copy would read the host's value at each replay, long after it is gone.
void refuse_in_capture(Session& session, const char* function, Stream stream) {
  require(!session.backend->is_capturing(stream), function,
          " cannot be captured; call it between replays");
}

void require_dense(const Tensor& tensor) {
  require(tensor.memory() != Memory::spread, "cannot copy ", tensor, "; gather its rows instead");
  require(tensor.is_dense(), "cannot copy ", tensor, ", which has gaps between its elements");
}

Status deliver(Session& session, bool throws_fault = true) {
  const std::lock_guard lock(session.mutex);
  session.group.require_whole();
  const auto fault = session.reports.fault();  // First, so that all records before it have arrived.
  session.reports.drain();
  if (fault && throws_fault) throw Error(Error::Kind::fault, fault->message);
  return session.reports.status;
}

Status deliver_settled(Session& session) {
  const std::lock_guard lock(session.mutex);
  deliver(session);
  session.reports.refresh_status(session.state.read());
  return session.reports.status;
}

}  // namespace

void Op::enqueue(Stream stream) const {
  require(context_ != nullptr, "this op was not planned");
  context_->enqueue(stream);
}

void Graph::launch(Stream stream) const {
  require(executable_ != nullptr, "this graph was not captured");
  require(generation_ == session_->state.generation(),
          "this graph was captured before the parameters changed size; capture it again");
  const DeviceScope scope(*session_->backend, "launch");
  executable_->launch(stream);
}

Runtime::Runtime(const Config& config) : session_(std::make_shared<Session>(*config.document_)) {}
Runtime::Runtime(Runtime&&) noexcept = default;
Runtime& Runtime::operator=(Runtime&&) noexcept = default;
Runtime::~Runtime() = default;

Device Runtime::device() const { return session_->backend->device; }
const std::string& Runtime::device_description() const { return session_->backend->description; }
uint64_t Runtime::seed() const { return session_->seed(); }
std::string Runtime::describe_plugins() const { return session_->factory.to_json(); }

std::string Runtime::resolved_config() const {
  detail::Node root;
  session_->settings.write_into(root);
  root.put("hooks", session_->pipeline.resolved());
  for (const detail::Node& section : session_->document.sections.children)
    root.put(section.key, section);
  return emit_yaml(root);
}

Tensor Runtime::allocate(DType dtype, const Shape& shape) {
  const DeviceScope scope(*session_->backend, "allocate");
  const size_t bytes = Tensor(nullptr, dtype, shape, device()).bytes();
  return {session_->resources.emplace_back(session_->backend->allocate(bytes)).get(), dtype, shape,
          device()};
}

Stream Runtime::create_stream() {
  const DeviceScope scope(*session_->backend, "create_stream");
  return session_->resources.emplace_back(session_->backend->create_stream()).get();
}

void Runtime::upload(const Tensor& to, const void* from) {
  const DeviceScope scope(*session_->backend, "upload");
  require_dense(to);
  session_->backend->synchronize();
  session_->backend->copy_now(to.data(), from, to.bytes());
}

void Runtime::download(void* to, const Tensor& from) {
  const DeviceScope scope(*session_->backend, "download");
  require_dense(from);
  session_->backend->synchronize();
  session_->backend->copy_now(to, from.data(), from.bytes());
}

void Runtime::copy(const Tensor& to, const Tensor& from, Stream stream) {
  const DeviceScope scope(*session_->backend, "copy");
  require_dense(to);
  require_dense(from);
  require(to.dtype() == from.dtype() && to.shape() == from.shape() &&
              to.memory_order() == from.memory_order(),
          "cannot copy ", from, " to ", to, "; they need one dtype, shape and memory order");
  session_->backend->copy(to.data(), from.data(), to.bytes(), stream);
}

void Runtime::add_parameter(const std::string& name, const Tensor& weight, const Tensor& gradient) {
  const Call call(*session_, "add_parameter", Phase::adding);
  session_->check_reachable(weight, "the parameter '" + name + "'");
  session_->check_reachable(gradient, "the gradient of '" + name + "'");
  session_->parameters.add(name, weight, gradient);
}

void Runtime::add_tensor(const std::string& name, const Tensor& tensor) {
  add_named(*session_, "add_tensor", name, tensor, SW_ROLE_VALUE);
}

void Runtime::add_table(const std::string& name, const Tensor& tensor) {
  add_named(*session_, "add_table", name, tensor, 0);
}

void Runtime::add_state(const std::string& name, const Tensor& tensor) {
  require(tensor.is_dense() && detail::safetensors_name(tensor.dtype()),
          "a checkpoint cannot hold '", name,
          "': it must have no gaps, and a dtype that safetensors has");
  add_named(*session_, "add_state", name, tensor, SW_ROLE_SAVED);
}

void Runtime::add_metric(const std::string& name, const Tensor& scalar) {
  require(scalar.count() == 1 && is_float(scalar.dtype()), "the metric '", name,
          "' must be one floating-point value, not ", scalar);
  add_named(*session_, "add_metric", name, scalar, SW_ROLE_VALUE | SW_ROLE_METRIC);
}

void Runtime::prepare() {
  const Call call(*session_, "prepare");
  require(session_->phase == Phase::adding, "prepare() can be called only once");
  session_->phase = Phase::failed;
  session_->pipeline.prepare();
  session_->phase = Phase::prepared;
  session_->reports.counts_steps = true;
}

bool Runtime::has_tensor(const std::string& name) const {
  return session_->tensors.find(name) != nullptr;
}
Tensor Runtime::tensor(const std::string& name) const { return session_->tensors.get(name).held(); }

void Runtime::begin_step(Stream stream) {
  const DeviceScope scope(*session_->backend, "begin_step");
  session_->expect(Phase::prepared, "begin_step");
  session_->pipeline.begin_step(stream);
}

void Runtime::end_step(Stream stream) {
  const DeviceScope scope(*session_->backend, "end_step");
  session_->expect(Phase::prepared, "end_step");
  session_->pipeline.end_step(stream);
}

void Runtime::probe(const std::string& op, const std::string& name, const Tensor& tensor,
                    Stream stream) {
  const Call call(*session_, "probe", Phase::prepared);
  session_->check_reachable(tensor, "the probe '" + op + ":" + name + "'");
  session_->pipeline.probe(session_->tensors.probe(op, name, tensor), stream);
}

void Runtime::gradient_ready(const std::string& parameter, Stream stream) {
  const DeviceScope scope(*session_->backend, "gradient_ready");
  session_->expect(Phase::prepared, "gradient_ready");
  session_->pipeline.gradient_ready(session_->parameters.gradient(parameter), stream);
}

Graph Runtime::capture(std::function<void(Stream)> body) {
  const DeviceScope scope(*session_->backend, "capture");
  Graph graph;
  graph.session_ = session_;
  graph.generation_ = session_->state.generation();
  graph.executable_ = session_->backend->capture(std::move(body));
  return graph;
}

void Runtime::set_hyperparameter(const std::string& name, double value, Stream stream) {
  set_hyperparameter(name, std::vector{value}, stream);
}

void Runtime::set_hyperparameter(const std::string& name, const std::vector<double>& values,
                                 Stream stream) {
  const DeviceScope scope(*session_->backend, "set_hyperparameter");
  refuse_in_capture(*session_, "set_hyperparameter", stream);
  session_->pipeline.set_hyperparameter(name, values, stream);
}

void Runtime::set_gradients(const std::vector<MovedGradient>& gradients, Stream stream) {
  const Call call(*session_, "set_gradients", Phase::prepared);
  refuse_in_capture(*session_, "set_gradients", stream);
  std::string what;
  for (const auto& [parameter, gradient] : gradients) {
    if (gradient)
      session_->check_reachable(*gradient,
                                what.assign("the gradient of '").append(parameter) += '\'');
  }
  session_->parameters.set_gradients(gradients, stream);
}

void Runtime::resize(const std::vector<Resize>& changes) {
  const Call call(*session_, "resize", Phase::prepared);
  synchronize();
  resize_parameters(*session_, changes);
}

int Runtime::rank() const { return session_->group.rank; }
int Runtime::ranks() const { return session_->group.ranks; }
std::string Runtime::from_first_rank(std::string text) {
  return session_->group.from_first(std::move(text));
}

bool Runtime::agree(bool wants_to_stop) {
  std::array<bool, 2> flags = {wants_to_stop, fault().has_value()};
  session_->group.merge_bits(flags.data(), sizeof flags);
  if (!flags[1]) return flags[0];
  synchronize();
  fail("another rank has halted");
}

// A rank that stopped launching on its own would leave the others waiting in their collectives.
Status Runtime::poll() { return deliver(*session_, ranks() == 1); }

Status Runtime::synchronize() {
  const DeviceScope scope(*session_->backend, "synchronize");
  session_->backend->synchronize();
  return deliver_settled(*session_);
}

Status Runtime::synchronize(Stream stream) {
  const DeviceScope scope(*session_->backend, "synchronize");
  // Records are delivered meanwhile, so that a long queue cannot fill the ring.
  while (!session_->backend->is_idle(stream)) deliver(*session_, false);
  return deliver_settled(*session_);
}

void Runtime::on_step(std::function<void(const StepRecord&)> callback) {
  const std::lock_guard lock(session_->mutex);
  session_->reports.on_step = std::move(callback);
}

Statistics Runtime::statistics(const std::string& name) {
  const Call call(*session_, "statistics", Phase::prepared);
  const detail::Named& named = session_->tensors.get(name);
  session_->backend->synchronize();
  if (session_->tensors.is_published(named))
    return session_->backend->read(session_->tensors.statistics() + named.abi.id);
  const auto history = session_->tensors.history(named);
  return history.empty() ? Statistics{}
                         : Statistics{std::ranges::max(history, {}, &sw_snapshot::step).statistics};
}

std::optional<Fault> Runtime::fault() const {
  const std::lock_guard lock(session_->mutex);
  return session_->reports.fault();
}

std::vector<StepRecord> Runtime::history() {
  const Call call(*session_, "history");
  session_->backend->synchronize();
  return session_->reports.history();
}

void Runtime::clear_halt() {
  const Call call(*session_, "clear_halt");
  session_->settle();
  session_->require_undamaged("go on");
  session_->state.roll_back();
  session_->reports.clear_fault();
  session_->pipeline.prefetch.restart();
}

void Runtime::save(const std::filesystem::path& file, const Metadata& metadata) {
  const Call call(*session_, "save", Phase::prepared);
  save_checkpoint(*session_, file, metadata);
}

Metadata Runtime::load(const std::filesystem::path& file) {
  const Call call(*session_, "load", Phase::prepared);
  return load_checkpoint(*session_, file);
}

UnmatchedNames Runtime::load_weights(const std::filesystem::path& file) {
  const Call call(*session_, "load_weights", Phase::prepared);
  return detail::load_weights(*session_, file);
}

void Runtime::reset_state(const std::string& parameter_pattern) {
  const Call call(*session_, "reset_state", Phase::prepared);
  session_->backend->synchronize();
  bool any = false;
  for (const detail::Named& named : session_->tensors.all()) {
    if (named.weight == nullptr || !matches(parameter_pattern, named.weight->abi.name)) continue;
    any = true;
    if (!named.has(SW_ROLE_MASTER)) session_->tensors.reset(named);
  }
  require(any, "reset_state: the pattern '", parameter_pattern,
          "' matches no parameter that has state");
}

Op Runtime::plan(const std::string& op, const std::vector<Tensor>& inputs,
                 const std::vector<Tensor>& outputs, const std::string& options) {
  const Call call(*session_, "plan");
  Op planned;
  planned.session_ = session_;
  planned.context_ = detail::Context::plan_op(*session_, op, {inputs, outputs}, options, nullptr);
  return planned;
}

}  // namespace stepwell
