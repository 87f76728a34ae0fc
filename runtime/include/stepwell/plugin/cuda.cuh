// Launching kernels, and the few things that a block does as a whole.
#pragma once

#include <cuda_runtime.h>

#include <stepwell/plugin/context.hpp>
#include <stepwell/plugin/random.hpp>
#include <stepwell/plugin/team.hpp>

namespace stepwell::kit {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) fail("CUDA: ", cudaGetErrorString(status));
}

// From Hopper on, a kernel is started while the one before it still runs, which hides the launch
// and any reading of constant tables. This lets the next one start; await_previous_kernel does too.
__device__ inline void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// The first thing that a kernel started by `launcher` does, on every path, before it touches
// memory that another kernel writes.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  start_next_kernel();
}

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  unsigned cluster = 1;  // Blocks that see each other's shared memory, from Hopper on.
};

// Asking also loads the kernel now, and not in a step.
template <class Kernel>
cudaFuncAttributes attributes_of(Kernel kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  return attributes;
}

template <class Kernel>
bool is_for_hopper(Kernel kernel) {
  return attributes_of(kernel).ptxVersion >= 90;
}

// A task that launches `kernel` with arguments that are fixed now.
template <class... Parameters>
Task launcher(void (*kernel)(Parameters...), Grid grid,
              std::type_identity_t<Parameters>... arguments) {
  require(grid.blocks <= INT32_MAX, "the work needs ", grid.blocks,
          " blocks, and a grid holds 2^31 - 1");
  const unsigned attribute_count = !is_for_hopper(kernel) ? 0 : grid.cluster == 1 ? 1 : 2;
  return [=](Stream stream) {
    if (grid.blocks == 0) return;
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {grid.cluster, 1, 1};
    const cudaLaunchConfig_t config{dim3(grid.blocks), dim3(grid.threads),
                                    grid.shared_bytes, static_cast<cudaStream_t>(stream),
                                    attributes,        attribute_count};
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
  };
}

template <class... Parameters>
Task launcher(void (*kernel)(Parameters...), int64_t blocks, int threads,
              std::type_identity_t<Parameters>... arguments) {
  return launcher(kernel, Grid{blocks, threads}, arguments...);
}

// A task for one of CUB's algorithms, as call(scratch, bytes, stream). It runs once now, so that
// its kernels are not loaded in a step.
template <class Call>
Task plan_cub(const Context& context, Call call) {
  size_t bytes = 0;
  check(call(nullptr, bytes, nullptr));
  Task task = [=, scratch = context.allocate<char>(bytes)](Stream stream) mutable {
    check(call(scratch, bytes, static_cast<cudaStream_t>(stream)));
  };
  const Stream side = context.side_stream();
  task(side);
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(side)));
  return task;
}

// Lets launches of `kernel` ask for all the shared memory there is, and returns how much that is.
template <class Kernel>
int open_shared_memory(const Context& context, Kernel kernel) {
  int most = 0;
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, context.ordinal()));
  most -= static_cast<int>(attributes_of(kernel).sharedSizeBytes);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  return most;
}

__device__ inline int64_t global_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class T, class Shuffle>
__device__ T shuffle_words(T value, Shuffle shuffle) {
  struct Words {
    uint32_t at[sizeof(T) / 4];
  };
  auto words = bit_cast<Words>(value);
#pragma unroll
  for (uint32_t& word : words.at) word = shuffle(word);
  return bit_cast<T>(words);
}

template <class T>
__device__ T shuffle_xor(T value, int mask, unsigned members = kAllLanes) {
  return shuffle_words(value, [=](uint32_t word) { return __shfl_xor_sync(members, word, mask); });
}

template <int kLanes = kWarp, class T>
__device__ T shuffle_from(T value, int lane, unsigned members = kAllLanes) {
  return shuffle_words(value,
                       [=](uint32_t word) { return __shfl_sync(members, word, lane, kLanes); });
}

// Merges each group of kLanes neighbours in a fixed order. With a commutative `merge`, all of
// them get the same result.
template <int kLanes = kWarp, class T, class Merge = Plus>
__device__ T warp_merge(T value, Merge merge = {}, unsigned members = kAllLanes) {
#pragma unroll
  for (int mask = 1; mask < kLanes; mask *= 2)
    value = merge(value, shuffle_xor(value, mask, members));
  return value;
}

// The same over a block. Two calls for one T need a barrier between them.
template <int kThreads, class T, class Merge = Plus>
__device__ T block_merge(T value, Merge merge = {}) {
  constexpr int kWarps = kThreads / kWarp;
  __shared__ T of_warp[kWarps];
  value = warp_merge(value, merge);
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_merge<kWarps>(of_warp[threadIdx.x % kWarps], merge);
}

// Neighbours in a warp. The rest of it may be elsewhere in the kernel, or gone.
template <int kLanes>
struct LaneTeam {
  static constexpr int kSize = kLanes;
  __device__ static int rank() { return threadIdx.x % kLanes; }
  template <class T, class Merge = Plus>
  __device__ static T merge(T value, Merge merge = {}) {
    sync();
    return warp_merge<kLanes>(value, merge, members());
  }
  template <class T>
  __device__ static T broadcast(T value) {
    sync();
    return shuffle_from<kLanes>(value, 0, members());
  }
  __device__ static void sync() { __syncwarp(members()); }
  __device__ static RunningSum running_sum(uint64_t value) {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const uint64_t before = __shfl_up_sync(members(), value, distance, kLanes);
      if (rank() >= distance) value += before;
    }
    return {value, kLanes == 1 ? value : shuffle_from<kLanes>(value, kLanes - 1, members())};
  }

 private:
  __device__ static unsigned members() {
    return kAllLanes >> (kWarp - kLanes) << (threadIdx.x % kWarp - rank());
  }
};
using WarpTeam = LaneTeam<kWarp>;

template <int kThreads>
struct BlockTeam {
  static constexpr int kSize = kThreads;
  __device__ static int rank() { return threadIdx.x; }
  template <class T, class Merge = Plus>
  __device__ static T merge(T value, Merge merge = {}) {
    value = block_merge<kThreads>(value, merge);
    __syncthreads();
    return value;
  }
  template <class T>
  __device__ static T broadcast(T value) {
    __shared__ T shared;
    if (threadIdx.x == 0) shared = value;
    __syncthreads();
    value = shared;
    __syncthreads();
    return value;
  }
  __device__ static void sync() { __syncthreads(); }
  __device__ static RunningSum running_sum(uint64_t value) {
    __shared__ uint64_t of_warp[kThreads / kWarp];
    const RunningSum own = WarpTeam::running_sum(value);
    if (WarpTeam::rank() == 0) of_warp[threadIdx.x / kWarp] = own.total;
    __syncthreads();
    const RunningSum warps =
        WarpTeam::running_sum(WarpTeam::rank() < kThreads / kWarp ? of_warp[WarpTeam::rank()] : 0);
    __syncthreads();
    return {shuffle_from(warps.inclusive, threadIdx.x / kWarp) - own.total + own.inclusive,
            warps.total};
  }
};

// True in the last of `blocks` blocks to get here, which then sees what thread 0 of each of the
// others wrote before. `arrivals` is zero again afterwards, ready for the next launch.
__device__ inline bool is_last_to_arrive(uint32_t* arrivals, uint32_t blocks) {
  bool last = blocks == 1;
  if (threadIdx.x == 0 && !last) {
    const DeviceAtomic<uint32_t> count(*arrivals);
    last = count.fetch_add(1, atomics::memory_order_acq_rel) == blocks - 1;
    if (last) count.store(0, atomics::memory_order_relaxed);
  }
  return __syncthreads_or(last);
}

// A random consumer on the GPU. Every block of one kernel calls begin_call, as a whole.
struct DeviceRandom {
  sw_random random;
  uint32_t* arrivals;

  DeviceRandom(const Context& context, sw_random random)
      : random(random), arrivals(context.allocate<uint32_t>(1)) {}

  // The call number moves on once the last block has read it.
  __device__ Generator begin_call(uint64_t advance = 1) const {
    __shared__ uint64_t call;
    if (threadIdx.x == 0) call = *random.call;
    if (is_last_to_arrive(arrivals, gridDim.x) && threadIdx.x == 0) *random.call = call + advance;
    return {random.key, call};
  }
};

}  // namespace stepwell::kit
