#include <cstring>

#include "device/backend.hpp"

namespace stepwell::detail {
namespace {

constexpr size_t kCacheLine = 64;

[[noreturn]] void refuse_gpu(const std::string& name) {
  refuse(name, " is in GPU memory, but the runtime is on the CPU");
}

class RecordedFunction final : public Executable {
 public:
  RecordedFunction(std::function<void(Stream)> body) : body_(std::move(body)) {}
  void launch(Stream /*stream*/) override { body_(nullptr); }

 private:
  std::function<void(Stream)> body_;
};

// Work is done as it is enqueued, so there is nothing to order or to wait for.
class CpuBackend final : public Backend {
 public:
  CpuBackend() { description = device.name(); }

  // calloc leaves large blocks to the kernel, which zeroes only the pages that get used.
  Owned allocate(size_t bytes) override {
    size_t room = bytes + kCacheLine;
    void* block = std::calloc(room, 1);
    if (block == nullptr) fail("out of memory: cannot allocate ", bytes, " bytes");
    Owned owner(block, std::free);
    return {std::move(owner), std::align(kCacheLine, bytes, block, room)};
  }
  Owned allocate_mapped(size_t bytes) override { return allocate(bytes); }
  void copy_now(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  void zero_now(void* data, size_t bytes) override {
    std::fill_n(static_cast<char*>(data), bytes, 0);
  }
  void check_reachable(const Tensor& tensor, const std::string& name) override {
    if (tensor.memory() != Memory::host && tensor.memory() != Memory::pinned) refuse_gpu(name);
  }

  int64_t free_bytes() override { return INT64_MAX; }
  Owned pin(void* /*data*/, size_t /*bytes*/, const std::string& /*name*/) override { return {}; }
  Memory reach(void* /*data*/, const std::string& name) override { refuse_gpu(name); }
  Owned allocate_exportable(int /*ordinal*/, size_t /*bytes*/) override { refuse_gpu("a shard"); }
  std::string export_memory(void* /*data*/) override { refuse_gpu("a shard"); }
  Owned import_memory(const std::string& /*handle*/) override { refuse_gpu("part of the table"); }

  Owned create_stream() override { return nullptr; }
  void copy(void* to, const void* from, size_t bytes, Stream /*stream*/) override {
    copy_now(to, from, bytes);
  }
  void order(Stream /*earlier*/, Stream /*later*/) override {}
  bool is_capturing(Stream /*stream*/) override { return false; }
  std::unique_ptr<Executable> capture(std::function<void(Stream)> body) override {
    return std::make_unique<RecordedFunction>(std::move(body));
  }
  void synchronize() override {}
  void synchronize(Stream /*stream*/) override {}
  bool is_idle(Stream /*stream*/) override { return true; }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace stepwell::detail
