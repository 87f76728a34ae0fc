#include <nvtx3/nvToolsExt.h>

#include <cstring>

#include "device/cuda_handles.hpp"

namespace stepwell::detail {
namespace {

cudaStream_t cuda(Stream stream) { return static_cast<cudaStream_t>(stream); }

class CudaGraph final : public Executable {
 public:
  explicit CudaGraph(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0), "instantiate a graph");
    executable_ = own(executable, cudaGraphExecDestroy);
  }
  void launch(Stream stream) override {
    check(cudaGraphLaunch(executable_.get(), cuda(stream)), "launch a graph");
  }

 private:
  std::shared_ptr<CUgraphExec_st> executable_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int ordinal) {
    device = {DeviceKind::cuda, ordinal};
    const DeviceScope scope(*this, "open device");
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal), "query ", device.name());
    description = concat(device.name(), " (", properties.name, ")");
    multiprocessors = properties.multiProcessorCount;
    own_stream_ = create_stream();
    capture_stream_ = create_stream();
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    event_ = own(event, cudaEventDestroy);
  }

  int enter() override {
    int previous = 0;
    check(cudaGetDevice(&previous), "query the current device");
    if (previous != device.ordinal) check(cudaSetDevice(device.ordinal), "select ", device.name());
    return previous;
  }
  void leave(int previous) noexcept override {
    if (previous != device.ordinal) cudaSetDevice(previous);
  }
  void push_range(const char* name) override {
    nvtxEventAttributes_t range{};
    range.version = NVTX_VERSION;
    range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    range.messageType = NVTX_MESSAGE_TYPE_ASCII;
    range.message.ascii = name;
    nvtxDomainRangePushEx(domain_, &range);
  }
  void pop_range() noexcept override { nvtxDomainRangePop(domain_); }

  Owned allocate(size_t bytes) override {
    const OutsideCapture outside;
    void* data = nullptr;
    check(cudaMalloc(&data, std::max<size_t>(bytes, 1)), "allocate ", bytes, " bytes on ",
          device.name());
    Owned owner = own(data, cudaFree);
    zero_now(data, bytes);
    return owner;
  }
  Owned allocate_mapped(size_t bytes) override {
    const OutsideCapture outside;
    void* data = nullptr;
    check(cudaHostAlloc(&data, bytes, cudaHostAllocMapped), "pin ", bytes, " bytes");
    std::memset(data, 0, bytes);
    return own(data, cudaFreeHost);
  }
  void copy_now(void* to, const void* from, size_t bytes) override {
    const OutsideCapture outside;
    copy(to, from, bytes, own_stream_.get());
    synchronize(own_stream_.get());
  }
  void zero_now(void* data, size_t bytes) override {
    const OutsideCapture outside;
    check(cudaMemsetAsync(data, 0, bytes, cuda(own_stream_.get())), "zero memory");
    synchronize(own_stream_.get());
  }
  void check_reachable(const Tensor& tensor, const std::string& name) override {
    if (tensor.count() == 0) return;
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, tensor.data()), "look up the address of ", name);
    require(found.type != cudaMemoryTypeUnregistered, name,
            " is in ordinary host memory, which kernels on ", device.name(), " cannot reach");
    require(found.type != cudaMemoryTypeDevice || found.device == device.ordinal ||
                tensor.memory() == Memory::peer,
            name, " is on cuda:", found.device, ", but the runtime is on ", device.name());
  }

  int64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "query the memory of ", device.name());
    return static_cast<int64_t>(free);
  }
  Owned pin(void* data, size_t bytes, const std::string& name) override {
    return pin_host_memory(data, bytes, name, device.ordinal);
  }
  Memory reach(void* data, const std::string& name) override {
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, data), "look up the address of ", name);
    require(found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged, name,
            " is said to be on a GPU, but is in host memory");
    enable_peer(found.device);
    return found.device == device.ordinal ? Memory::device : Memory::peer;
  }
  Owned allocate_exportable(int ordinal, size_t bytes) override {
    constexpr size_t kBlock = 2 << 20;  // A handle opens whole blocks, and whatever shares them.
    enable_peer(ordinal);
    const OutsideCapture outside;
    void* data = nullptr;
    {
      const OnGpu current(ordinal);
      check(cudaMalloc(&data, (bytes + kBlock) & ~(kBlock - 1)), "allocate ", bytes,
            " bytes on cuda:", ordinal);
    }
    Owned owner = own_while_read(data, cudaFree, device.ordinal);
    zero_now(data, bytes);
    return owner;
  }
  std::string export_memory(void* data) override {
    cudaIpcMemHandle_t handle{};
    check(cudaIpcGetMemHandle(&handle, data), "share GPU memory");
    return {handle.reserved, sizeof handle.reserved};
  }
  Owned import_memory(const std::string& bytes) override {
    cudaIpcMemHandle_t handle{};
    bytes.copy(handle.reserved, sizeof handle.reserved);
    void* data = nullptr;
    check(cudaIpcOpenMemHandle(&data, handle, cudaIpcMemLazyEnablePeerAccess),
          "open another process's GPU memory from ", device.name());
    return own_while_read(data, cudaIpcCloseMemHandle, device.ordinal);
  }

  Owned create_stream() override {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return own(stream, cudaStreamDestroy);
  }
  void copy(void* to, const void* from, size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda(stream)), "copy ", bytes,
          " bytes");
  }
  // One event is enough: a wait keeps to what the event held when the wait was enqueued.
  void order(Stream earlier, Stream later) override {
    check(cudaEventRecord(event_.get(), cuda(earlier)), "record an event");
    check(cudaStreamWaitEvent(cuda(later), event_.get()), "wait for an event");
  }
  bool is_capturing(Stream stream) override {
    cudaStreamCaptureStatus status{};
    check(cudaStreamIsCapturing(cuda(stream), &status), "query a stream");
    return status != cudaStreamCaptureStatusNone;
  }
  std::unique_ptr<Executable> capture(std::function<void(Stream)> body) override {
    const Capturing capturing;
    cudaStream_t stream = cuda(capture_stream_.get());
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a capture");
    cudaGraph_t graph = nullptr;
    try {
      body(stream);
    } catch (...) {
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
      throw;
    }
    check(cudaStreamEndCapture(stream, &graph), "end a capture");
    return std::make_unique<CudaGraph>(own(graph, cudaGraphDestroy).get());
  }
  void synchronize() override {
    require(!Capturing::on_this_thread(), "a call that waits for the device cannot be captured");
    check(Capturing::wait_for_device(), "finish the work on ", device.name());
  }
  void synchronize(Stream stream) override {
    check(cudaStreamSynchronize(cuda(stream)), "finish the work on a stream");
  }
  bool is_idle(Stream stream) override {
    const cudaError_t status = cudaStreamQuery(cuda(stream));
    if (status != cudaErrorNotReady) check(status, "finish the work on a stream");
    return status == cudaSuccess;
  }

 private:
  // It stays on, as the caller may have come to rely on it too.
  void enable_peer(int peer) const {
    if (peer == device.ordinal) return;
    int count = 0;
    int possible = 0;
    check(cudaGetDeviceCount(&count), "count the GPUs");
    require(peer >= 0 && peer < count, "there is no cuda:", peer,
            "; this machine has only cuda:0 to cuda:", count - 1);
    check(cudaDeviceCanAccessPeer(&possible, device.ordinal, peer), "query peer access");
    require(possible != 0, device.name(), " has no peer access to cuda:", peer,
            "; put those rows on this GPU or in host memory");
    const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
    if (status == cudaErrorPeerAccessAlreadyEnabled) return void(cudaGetLastError());
    check(status, "enable peer access to cuda:", peer);
  }

  nvtxDomainHandle_t domain_ = nvtxDomainCreateA("stepwell");
  Owned own_stream_, capture_stream_;
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(std::optional<int> ordinal, int local_rank) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    refuse("CUDA found no usable GPU (", cudaGetErrorString(status), ")");
  }
  if (!ordinal && local_rank >= 0) ordinal = local_rank % count;
  if (!ordinal) check(cudaGetDevice(&ordinal.emplace()), "query the current device");
  require(*ordinal >= 0 && *ordinal < count, "this machine has only cuda:0 to cuda:", count - 1);
  return std::make_unique<CudaBackend>(*ordinal);
}

}  // namespace stepwell::detail
