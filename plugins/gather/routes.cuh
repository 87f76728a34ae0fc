// Which row goes where, in each pass of a gather on the GPU.
//
// Host memory answers about 30 million random reads a second, whatever their size, and fills the
// bus only if it is read in order. So requests for host rows are set aside and sorted, which also
// brings together those for one row: the first crosses the bus, and the others copy its result.
#pragma once

#include "gather_rows.hpp"
#include "sort_requests.hpp"

namespace stepwell::gather {

// With no `from` the row is zeroed, and with no `to` it is left to another pass.
struct alignas(16) Route {
  const char* from;
  char* to;
};

struct Routes {
  enum class Pass { gpu_rows, host_rows, repeats };

  Lookup lookup;
  Pass pass;
  Requests requests;  // Written by the first pass, unless they are null; sorted for the others.

  __device__ Route operator()(int64_t at) const {
    if (pass == Pass::gpu_rows) return to_gpu_row(at);
    const uint64_t position = requests.positions[at];
    const bool is_first = at == 0 || requests.positions[at - 1] != position;
    if (position == not_on_host() || is_first != (pass == Pass::host_rows)) return {};
    char* to = lookup.output_row(requests.slots[at]);
    if (is_first) return {lookup.table.shard(position).row(position), to};
    return {lookup.output_row(requests.slots[first_request(position, at)]), to};
  }

  SW_INLINE uint64_t not_on_host() const { return lookup.table.rows(); }

 private:
  __device__ Route to_gpu_row(int64_t at) const {
    Route route{nullptr, lookup.output_row(at)};
    uint64_t request = not_on_host();
    if (const int64_t position = lookup.position(at); position >= 0) {
      const TableLayout::Shard shard = lookup.table.shard(position);
      route.from = shard.row(position);
      if (shard.on_host) route = {}, request = position;
    }
    if (requests.positions != nullptr) {
      requests.positions[at] = request;
      requests.slots[at] = static_cast<uint32_t>(at);
    }
    return route;
  }

  // Most runs are short, so it gallops back before it bisects.
  __device__ int64_t first_request(uint64_t position, int64_t at) const {
    int64_t stride = 1;
    for (; stride <= at && requests.positions[at - stride] == position; stride *= 2) at -= stride;
    for (stride /= 2; stride > 0; stride /= 2) {
      if (stride <= at && requests.positions[at - stride] == position) at -= stride;
    }
    return at;
  }
};

}  // namespace stepwell::gather
