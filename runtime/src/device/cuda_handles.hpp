// Checking CUDA's calls, and owning what they return.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>
#include <shared_mutex>

#include "device/backend.hpp"

namespace stepwell::detail {

template <class... Parts>
void check(cudaError_t status, const Parts&... doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // The caller's next check must not find our error.
  fail("CUDA: cannot ", doing..., ": ", cudaGetErrorString(status));
}

// Lets this thread allocate and wait on our own stream without breaking a capture in progress,
// whether it is this thread's or another's.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// Marks one of our captures. Waiting for the device on any thread would break it, so that waits.
class Capturing {
 public:
  Capturing() {
    if (depth_++ == 0) mutex_.lock_shared();
  }
  Capturing(const Capturing&) = delete;
  Capturing& operator=(const Capturing&) = delete;
  ~Capturing() {
    if (--depth_ == 0) mutex_.unlock_shared();
  }

  static bool on_this_thread() { return depth_ > 0; }
  static cudaError_t wait_for_device() {
    if (on_this_thread()) return cudaErrorStreamCaptureUnsupported;
    const std::lock_guard lock(mutex_);
    return cudaDeviceSynchronize();
  }

 private:
  static inline std::shared_mutex mutex_;
  static inline thread_local int depth_ = 0;
};

template <class T, class Handle>
std::shared_ptr<T> own(T* handle, cudaError_t (*release)(Handle)) {
  return {handle, [release](T* released) {
            const OutsideCapture outside;
            release(released);
          }};
}

class OnGpu {
 public:
  explicit OnGpu(int ordinal) {
    cudaGetDevice(&previous_);
    cudaSetDevice(ordinal);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() { cudaSetDevice(previous_); }

 private:
  int previous_ = 0;
};

// For memory that kernels on the GPU `reader` may still be reading when its last owner goes.
inline Owned own_while_read(void* data, cudaError_t (*release)(void*), int reader) {
  return {data, [=](void* released) {
            const OutsideCapture outside;
            const OnGpu current(reader);
            Capturing::wait_for_device();
            release(released);
          }};
}

// Pins are the process's, so tables of any runtime share them.
Owned pin_host_memory(void* data, size_t bytes, const std::string& name, int reader);

}  // namespace stepwell::detail
