// Memory, streams and graphs. The rest of the runtime does not know which device it is on.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stepwell/tensor.hpp>

namespace stepwell::detail {

using Owned = std::shared_ptr<void>;  // Memory or a handle, with whatever releases it.

class Executable {
 public:
  virtual ~Executable() = default;
  virtual void launch(Stream stream) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  Device device;
  std::string description;
  int multiprocessors = 1;

  // Makes this device current, and returns what `leave` needs to undo that. See DeviceScope.
  virtual int enter() { return 0; }
  virtual void leave(int /*previous*/) noexcept {}
  // A named range for profilers.
  virtual void push_range(const char* /*name*/) {}
  virtual void pop_range() noexcept {}

  // These are complete when they return, and touch no stream of the caller's. Memory is zeroed.
  virtual Owned allocate(size_t bytes) = 0;
  virtual Owned allocate_mapped(size_t bytes) = 0;  // Host memory that kernels can write.
  virtual void copy_now(void* to, const void* from, size_t bytes) = 0;
  virtual void zero_now(void* data, size_t bytes) = 0;
  // Refuses a tensor that kernels on this device cannot reach.
  virtual void check_reachable(const Tensor& tensor, const std::string& name) = 0;

  // For unified tables. What these return waits for the device before it is released.
  virtual int64_t free_bytes() = 0;
  // Lets kernels read host memory in place, and returns null if they can already.
  virtual Owned pin(void* data, size_t bytes, const std::string& name) = 0;
  // Lets kernels read GPU memory, which may be a peer's. Returns which it is.
  virtual Memory reach(void* data, const std::string& name) = 0;
  virtual Owned allocate_exportable(int ordinal, size_t bytes) = 0;
  virtual std::string export_memory(void* data) = 0;
  virtual Owned import_memory(const std::string& handle) = 0;

  virtual Owned create_stream() = 0;
  // A small pageable `from` is read before this returns.
  virtual void copy(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void order(Stream earlier, Stream later) = 0;
  virtual bool is_capturing(Stream stream) = 0;
  virtual std::unique_ptr<Executable> capture(std::function<void(Stream)> body) = 0;
  virtual void synchronize() = 0;
  virtual void synchronize(Stream stream) = 0;
  virtual bool is_idle(Stream stream) = 0;

  template <class T>
  T read(const T* from) {
    T value;
    copy_now(&value, from, sizeof(T));
    return value;
  }
  template <class T>
  void write(T* to, const T& value) {
    copy_now(to, &value, sizeof(T));
  }
};

// Leaves the caller's current device as it found it, and marks a range for profilers.
class DeviceScope {
 public:
  DeviceScope(Backend& backend, const char* range) : backend_(backend), previous_(backend.enter()) {
    backend.push_range(range);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    backend_.pop_range();
    backend_.leave(previous_);
  }

 private:
  Backend& backend_;
  int previous_;
};

// `request` is auto, cpu, cuda or cuda:N. Ranks on one machine take its GPUs in turn.
std::unique_ptr<Backend> make_backend(const std::string& request, int local_rank);

std::unique_ptr<Backend> make_cpu_backend();
// Refuses, saying why, if there is no such GPU. With no ordinal or rank it takes the current one.
std::unique_ptr<Backend> make_cuda_backend(std::optional<int> ordinal, int local_rank = -1);

}  // namespace stepwell::detail
