#include <cub/device/device_radix_sort.cuh>
#include <stepwell/plugin/cuda.cuh>

#include "sort_requests.hpp"

namespace stepwell::gather {

kit::Task plan_sort(const kit::Context& context, Requests from, Requests to, int64_t count,
                    uint64_t largest) {
  const auto sort = [=](void* scratch, size_t bytes, Stream stream) {
    kit::check(cub::DeviceRadixSort::SortPairs(scratch, bytes, from.positions, to.positions,
                                               from.slots, to.slots, static_cast<uint32_t>(count),
                                               0, static_cast<int>(std::bit_width(largest)),
                                               static_cast<cudaStream_t>(stream)));
    return bytes;
  };
  const size_t bytes = sort(nullptr, 0, nullptr);
  void* scratch = context.allocate<char>(bytes);
  // One run now, so that its kernels are not loaded in a step.
  const Stream side = context.side_stream();
  sort(scratch, bytes, side);
  kit::check(cudaStreamSynchronize(static_cast<cudaStream_t>(side)));
  return [=](Stream stream) { sort(scratch, bytes, stream); };
}

}  // namespace stepwell::gather
