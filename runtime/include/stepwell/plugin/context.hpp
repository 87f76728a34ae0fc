#pragma once

#include <functional>
#include <memory>
#include <stepwell/options.hpp>
#include <stepwell/plugin/report.hpp>
#include <stepwell/tensor.hpp>

namespace stepwell::kit {

// Planned work. It only enqueues: no allocation, no synchronisation, no default stream.
using Task = std::function<void(Stream)>;

inline Task in_turn(std::vector<Task> tasks) {
  return [tasks = std::move(tasks)](Stream stream) {
    for (const Task& task : tasks) task(stream);
  };
}

inline sw_task to_abi(Task task) {
  return {new Task(std::move(task)),
          [](void* self, Stream stream) {
            return catch_status([&] { (*static_cast<Task*>(self))(stream); });
          },
          [](void* self) { delete static_cast<Task*>(self); }};
}

// An op's or a hook's handle on its runtime. Copy it freely; see sw_host for each contract.
class Context {
 public:
  explicit Context(sw_context* context) : context_(context), host_(context->host) {}

  std::string name() const { return context_->name; }
  bool on_cuda() const { return context_->device == SW_CUDA; }
  int ordinal() const { return context_->ordinal; }
  int multiprocessors() const { return context_->multiprocessors; }
  const sw_group& group() const { return *context_->group; }
  int rank() const { return group().rank; }
  int ranks() const { return group().ranks; }
  int32_t generation() const { return context_->generation; }
  sw_step* step() const { return context_->step; }
  Reporter reporter() const { return {context_->step, context_->ring, context_->is_hook != 0}; }

  Value option(const char* name) const { return Value(*ask(host_->option, name)); }
  int32_t label(const std::string& text) const { return ask(host_->label, text.c_str()); }
  sw_random random() const { return ask(host_->random); }
  Stream side_stream() const { return ask(host_->side_stream); }

  void log(const std::string& line) const { host_->log(context_, line.c_str()); }

  // Device memory: zeroed, or holding a copy of `items`.
  template <class T>
  T* allocate(size_t count) const {
    return static_cast<T*>(ask(host_->allocate, count * sizeof(T), nullptr));
  }
  template <class T>
  T* upload(const std::vector<T>& items) const {
    return static_cast<T*>(ask(host_->allocate, items.size() * sizeof(T), items.data()));
  }
  Tensor allocate(DType dtype, const Shape& shape) const {
    const Memory memory = on_cuda() ? Memory::device : Memory::host;
    return {allocate<char>(Tensor(nullptr, dtype, shape, memory).bytes()), dtype, shape, memory};
  }

  // A contiguous tensor's values as they are now.
  template <class T>
  std::vector<T> read(const Tensor& tensor, DType as) const {
    require(tensor.memory() != Memory::spread, "cannot read ", tensor);
    std::vector<char> bytes(tensor.bytes());
    throw_status(host_->read(context_, bytes.data(), tensor.data(), bytes.size()));
    std::vector<T> values(tensor.count());
    convert_array(bytes.data(), tensor.dtype(), values.data(), as, tensor.count());
    return values;
  }

  // Every rank calls it, and waits for the others.
  std::vector<int64_t> from_each_rank(int64_t value) const {
    std::vector<int64_t> all(ranks());
    all[rank()] = value;
    if (ranks() > 1)
      throw_status(group().merge(group().self, all.data(), all.size() * sizeof value));
    return all;
  }

  Task plan(const char* op, const Operands& operands, const std::string& options = "") const {
    sw_task task{};
    operands.with_abi(
        [&](const sw_operands& abi) { task = ask(host_->plan, op, &abi, options.c_str()); });
    return [task](Stream stream) { throw_status(task.enqueue(task.self, stream)); };
  }

  // Runs body(0) to body(count - 1) on the CPU's threads, in any order. It must not throw.
  template <class Body>
  void parallel_for(int64_t count, Body body) const {
    const auto call = [](void* self, int64_t index) { (*static_cast<Body*>(self))(index); };
    host_->parallel_for(context_, count, call, &body);
  }
  void order(Stream earlier, Stream later) const {
    throw_status(host_->order(context_, earlier, later));
  }

 protected:
  // Calls a host function whose last argument receives its result.
  template <class... Parameters, class... Arguments>
  auto ask(sw_status (*function)(sw_context*, Parameters...), Arguments... arguments) const
      -> std::remove_pointer_t<
          std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>> {
    decltype(ask(function, arguments...)) result{};
    throw_status(function(context_, arguments..., &result));
    return result;
  }

  sw_context* context_;
  const sw_host* host_;
};

}  // namespace stepwell::kit
