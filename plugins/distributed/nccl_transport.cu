#include <nccl.h>

#include <condition_variable>
#include <stepwell/plugin/cuda.cuh>
#include <thread>

#include "world.hpp"

namespace stepwell::distributed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kWatchEvery = std::chrono::milliseconds(50);

void check_nccl(ncclResult_t status) {
  if (status == ncclSuccess) return;
  fail("NCCL: ", ncclGetErrorString(status), ": ", ncclGetLastError(nullptr));
}

ncclDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return ncclFloat64;
    case DType::f16: return ncclFloat16;
    case DType::bf16: return ncclBfloat16;
    default: return ncclFloat32;
  }
}

cudaStream_t cuda(Stream stream) { return static_cast<cudaStream_t>(stream); }

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(World& world) : world_(world) {
    check(cudaGetDevice(&device_));
    void* mapped = nullptr;
    check(cudaHostAlloc(&mapped, sizeof(Pulse), cudaHostAllocMapped));
    pulse_ = {new (mapped) Pulse{}, cudaFreeHost};
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    stream_ = {stream, cudaStreamDestroy};

    ncclUniqueId id{};
    if (world.rank == 0) check_nccl(ncclGetUniqueId(&id));
    world.merge(&id, sizeof id);
    // The caller's is copied, so that ours can be aborted and has an order of its own.
    check_nccl(world.callers_nccl != nullptr
                   ? ncclCommSplit(static_cast<ncclComm_t>(world.callers_nccl), 0, world.rank,
                                   &communicator_, nullptr)
                   : ncclCommInitRank(&communicator_, world.ranks, id, world.rank));
    watchdog_ = std::thread([this] { watch(); });
  }

  // Either call waits until every graph that captured a collective is destroyed.
  ~NcclTransport() override {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    watchdog_.join();
    if (pulse_->lost != 0) return;
    const bool is_orderly = !world_.is_lost() && std::uncaught_exceptions() == 0;
    is_orderly ? ncclCommDestroy(communicator_) : ncclCommAbort(communicator_);
  }

  DType wire_dtype(DType dtype) const override { return dtype; }
  Pulse* pulse() const override { return pulse_.get(); }

  void sum(void* data, int64_t count, DType dtype, Stream stream) override {
    check_nccl(ncclAllReduce(data, data, count, type_of(dtype), ncclSum, live(), cuda(stream)));
  }
  void sum_own_part(void* data, int64_t count_each, DType dtype, Stream stream) override {
    check_nccl(ncclReduceScatter(data, own_part(data, count_each * width_of(dtype)), count_each,
                                 type_of(dtype), ncclSum, live(), cuda(stream)));
  }
  void gather_parts(void* data, int64_t bytes_each, Stream stream) override {
    check_nccl(ncclAllGather(own_part(data, bytes_each), data, bytes_each, ncclUint8, live(),
                             cuda(stream)));
  }

  void broadcast_now(const std::vector<Tensor>& tensors) override {
    check(cudaDeviceSynchronize());
    SystemAtomic<uint32_t>(pulse_->waiting).store(1);
    check_nccl(ncclGroupStart());
    for (const Tensor& tensor : tensors) {
      check_nccl(ncclBroadcast(tensor.data(), tensor.data(), tensor.bytes(), ncclUint8, 0, live(),
                               stream_.get()));
    }
    check_nccl(ncclGroupEnd());
    check(cudaStreamSynchronize(stream_.get()));
    SystemAtomic<uint32_t>(pulse_->waiting).store(0);
    world_.check();
  }

 private:
  ncclComm_t live() const {
    world_.check();
    return communicator_;
  }
  void* own_part(void* data, int64_t bytes_each) const {
    return static_cast<char*>(data) + world_.rank * bytes_each;
  }

  // NCCL's kernels wait for ever. Aborting ends them, and with them any wait of the caller's.
  void watch() {
    cudaSetDevice(device_);
    std::unique_lock lock(mutex_);
    Clock::time_point moved = Clock::now();
    for (uint32_t seen = 0; !world_.is_lost();) {
      if (wake_.wait_for(lock, kWatchEvery, [&] { return stopping_; })) return;
      const uint32_t beats = SystemAtomic<uint32_t>(pulse_->beats).load();
      if (beats != seen || SystemAtomic<uint32_t>(pulse_->waiting).load() == 0)
        moved = Clock::now();
      seen = beats;
      ncclResult_t status = ncclSuccess;
      ncclCommGetAsyncError(communicator_, &status);
      if (status != ncclSuccess && status != ncclInProgress)
        world_.lose(concat("NCCL: ", ncclGetErrorString(status)));
      if (Clock::now() - moved > world_.timeout) world_.lose(world_.silence());
    }
    lock.unlock();
    SystemAtomic<uint32_t>(pulse_->lost).store(1);
    ncclCommAbort(communicator_);
  }

  World& world_;
  int device_ = 0;
  std::shared_ptr<Pulse> pulse_;
  std::shared_ptr<CUstream_st> stream_;
  ncclComm_t communicator_ = nullptr;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread watchdog_;
};

}  // namespace

std::unique_ptr<Transport> nccl_transport(World& world) {
  return std::make_unique<NcclTransport>(world);
}

}  // namespace stepwell::distributed
