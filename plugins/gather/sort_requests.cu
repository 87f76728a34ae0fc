#include <cub/device/device_radix_sort.cuh>
#include <stepwell/plugin/cuda.cuh>

#include "sort_requests.hpp"

namespace stepwell::gather {

kit::Task plan_sort(const kit::Context& context, Requests from, Requests to, int64_t count,
                    uint64_t largest) {
  return kit::plan_cub(context, [=](void* scratch, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, from.positions, to.positions, from.slots,
                                           to.slots, static_cast<uint32_t>(count), 0,
                                           std::bit_width(largest), stream);
  });
}

}  // namespace stepwell::gather
