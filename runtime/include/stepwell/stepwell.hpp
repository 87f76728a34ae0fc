// Everything that a trainer needs to embed Stepwell. Failures throw stepwell::Error.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stepwell/config.hpp>
#include <stepwell/statistics.hpp>
#include <stepwell/table.hpp>

namespace stepwell {

namespace detail {
class Context;
class Executable;
class Session;
}  // namespace detail

struct Status {
  int64_t steps = 0;
  int64_t updates = 0;   // Steps that were not skipped.
  double grad_norm = 0;  // Of the last step: unscaled, and before clipping.
  double loss_scale = 1;
  int64_t dropped_records = 0;  // Lost to a full ring. Only synchronize() counts them.
};

struct TensorRecord {
  std::string_view name;  // Valid while the runtime is, as are the names of metrics.
  DType dtype;
  Statistics statistics;
};

struct StepRecord {
  int64_t step = 0;  // The first is 1.
  int64_t updates = 0;
  bool skipped = false;
  std::vector<std::pair<std::string_view, double>> metrics;
  std::vector<TensorRecord> tensors;  // Those that were reported or recorded in this step.
};

struct Fault {
  int64_t step;
  std::string tensor;  // Empty if it is not about one.
  Shape element;       // Of its first NaN or Inf.
  std::string message;
  bool damaged;  // Weights were written, so the state cannot be saved.
};

using Metadata = std::map<std::string, std::string>;

// The names that Runtime::load_weights could not pair up.
struct UnmatchedNames {
  std::vector<std::string> only_in_file, only_in_model;
};

// A parameter's next weight and gradient. `sources` has an i64 or i32 on the device for each new
// row: the old row whose optimizer state it takes over, or -1 to start from zeros.
struct Resize {
  std::string parameter;
  Tensor weight, gradient, sources;
};

// With std::nullopt the parameter has no gradient, and is left alone, until it is given one.
struct MovedGradient {
  std::string parameter;
  std::optional<Tensor> gradient;
};

// A planned kernel. It must outlive any graph that captured it.
class SW_API Op {
 public:
  void enqueue(Stream stream = nullptr) const;

 private:
  friend class Runtime;
  std::shared_ptr<detail::Session> session_;
  std::shared_ptr<detail::Context> context_;
};

// Captured work. On the CPU it holds the function, and calls it on each launch.
class SW_API Graph {
 public:
  void launch(Stream stream = nullptr) const;

 private:
  friend class Runtime;
  std::shared_ptr<detail::Session> session_;
  std::shared_ptr<detail::Executable> executable_;
  int32_t generation_ = 0;
};

// One training run on one device. It can be destroyed with work in flight, and then waits for it.
//
// Threads. Runtimes share nothing, so each can have its own. One runtime, with its ops and graphs,
// is for one thread at a time, except that any thread may call poll() and fault() at any time; the
// on_step callback runs on whichever delivers the record, one call at a time and in order. CUDA
// cannot wait for a device during a capture. So calls that "wait for the device" first let other
// threads' capture() calls end, and must not overlap a capture that you began yourself.
class SW_API Runtime {
 public:
  explicit Runtime(const Config& config);
  Runtime(Runtime&&) noexcept;
  Runtime& operator=(Runtime&&) noexcept;
  ~Runtime();

  Device device() const;
  const std::string& device_description() const;  // What was chosen, and why.
  uint64_t seed() const;
  std::string resolved_config() const;   // As YAML, with every default filled in.
  std::string describe_plugins() const;  // As JSON.

  // Memory. What `allocate` returns is zeroed, and lives as long as the runtime.
  Tensor allocate(DType dtype, const Shape& shape);
  Stream create_stream();
  // These two wait for the device, and take the host's bytes in the tensor's memory order.
  void upload(const Tensor& to, const void* from);
  void download(void* to, const Tensor& from);
  void copy(const Tensor& to, const Tensor& from, Stream stream = nullptr);  // Only enqueues.

  // Unified tables. The first copies a host array, and puts its hottest rows on the GPU.
  Table make_table(const Tensor& host_rows, const Placement& placement = {});
  // Reads the caller's shards in place, and pins those in ordinary host memory.
  Table join_shards(const std::vector<Tensor>& shards);
  // Zeroed shards for the caller to fill.
  Table allocate_table(DType dtype, const Shape& row_shape, const std::vector<ShardPlan>& shards);
  Table open_table(const std::string& handle);  // From another process's Table::share.

  // Before prepare(): name the tensors that hooks use. The caller keeps their memory alive.
  void add_parameter(const std::string& name, const Tensor& weight, const Tensor& gradient);
  void add_tensor(const std::string& name, const Tensor& tensor);  // Changes in each step.
  void add_table(const std::string& name, const Tensor& tensor);   // Data: never scanned.
  void add_state(const std::string& name, const Tensor& tensor);   // Goes into checkpoints.
  void add_metric(const std::string& name, const Tensor& scalar);  // Goes into step records.
  void prepare();

  bool has_tensor(const std::string& name) const;
  Tensor tensor(const std::string& name) const;

  // A step. These only enqueue, so they can be captured by `capture` or by the caller.
  void begin_step(Stream stream = nullptr);
  void end_step(Stream stream = nullptr);
  // Checks an activation from inside the caller's forward or backward pass, as OP:NAME. A name that
  // ends in ".grad" carries the loss scale. Only the first call for a name and size allocates.
  void probe(const std::string& op, const std::string& name, const Tensor& tensor,
             Stream stream = nullptr);
  // In a step's last backward pass: this gradient is final, so its exchange with other ranks can
  // begin. Leave it alone until end_step.
  void gradient_ready(const std::string& parameter, Stream stream = nullptr);
  Graph capture(std::function<void(Stream)> body);

  // Between steps or replays, in stream order, and not during a capture.
  void set_hyperparameter(const std::string& name, double value, Stream stream = nullptr);
  void set_hyperparameter(const std::string& name, const std::vector<double>& values,
                          Stream stream = nullptr);
  void set_gradients(const std::vector<MovedGradient>& gradients, Stream stream = nullptr);

  // Gives parameters other rows, and waits for the device. Graphs from before must be captured
  // again.
  void resize(const std::vector<Resize>& changes);

  // With data_parallel, every rank makes the same calls of prepare, end_step, resize, save and
  // these.
  int rank() const;
  int ranks() const;
  // Call it after the same steps on every rank. It waits for their hosts, and not for the device.
  // It throws on all if any has halted, which poll() then does not; else it says if any wants to
  // stop.
  bool agree(bool wants_to_stop = false);
  std::string from_first_rank(std::string text);

  // Results. Both deliver the records that have arrived, then throw if the run has halted.
  Status poll();                      // Never waits.
  Status synchronize();               // Waits for the device,
  Status synchronize(Stream stream);  // or for one stream, delivering as it waits.
  void on_step(std::function<void(const StepRecord&)> callback);
  // Of a weight, a gradient or a checked tensor, from the last step. Waits for the device.
  Statistics statistics(const std::string& name);
  std::optional<Fault> fault() const;  // Never waits.
  // The flight recorder: `step` and `tensors` of the last steps, oldest first. Waits for the
  // device.
  std::vector<StepRecord> history();
  // Lets a halted run go on, from the state that it had before the step with the fault.
  void clear_halt();

  // Checkpoints, after prepare(). These wait for the device. A load that fails changes nothing.
  void save(const std::filesystem::path& file, const Metadata& metadata = {});
  Metadata load(const std::filesystem::path& file);
  UnmatchedNames load_weights(const std::filesystem::path& file);  // From any safetensors file.
  void reset_state(const std::string& parameter_pattern);          // Moments, counts, averages.

  // Any op, directly. `options` is a YAML mapping. A random op that has a `name` among them
  // keeps its place in its sequence through save and load.
  Op plan(const std::string& op, const std::vector<Tensor>& inputs,
          const std::vector<Tensor>& outputs, const std::string& options = "");

 private:
  std::shared_ptr<detail::Session> session_;
};

// Sends the library's log lines to `sink` instead of glog, for the whole process.
enum class Severity { info, warning };
SW_API void set_log_sink(std::function<void(Severity, const std::string&)> sink);

}  // namespace stepwell
