#include <map>
#include <mutex>

#include "device/cuda_handles.hpp"

namespace stepwell::detail {
namespace {

struct Pins {
  struct Pin {
    const char* end;
    std::weak_ptr<void> owner;
  };

  std::recursive_mutex mutex;  // A pin that is looked at may be released while this is held.
  std::map<const char*, Pin> by_start;
};

Pins& pins() {
  static auto* all = new Pins;  // Tables may be destroyed during exit.
  return *all;
}

cudaError_t unpin(void* data) {
  const std::scoped_lock lock(pins().mutex);
  pins().by_start.erase(static_cast<const char*>(data));
  return cudaHostUnregister(data);
}

bool is_pinned(const char* byte) {
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, byte), "look up a host address");
  return found.type != cudaMemoryTypeUnregistered;
}

}  // namespace

Owned pin_host_memory(void* data, size_t bytes, const std::string& name, int reader) {
  if (bytes == 0) return nullptr;
  const auto* begin = static_cast<const char*>(data);
  const char* end = begin + bytes;
  const std::scoped_lock lock(pins().mutex);
  auto& by_start = pins().by_start;
  if (const auto last = std::make_reverse_iterator(by_start.lower_bound(end));
      last != by_start.rend() && last->second.end > begin) {
    Owned shared = last->second.owner.lock();
    require(shared && last->first <= begin && end <= last->second.end, name,
            " partly overlaps host memory that another shard has pinned; make the table that "
            "covers the most first");
    return shared;
  }
  if (is_pinned(begin) && is_pinned(end - 1)) return nullptr;

  const OutsideCapture outside;
  check(cudaHostRegister(data, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable),
        "pin the ", bytes, " bytes of ", name);
  Owned owner = own_while_read(data, unpin, reader);
  by_start[begin] = {end, owner};
  void* on_gpu = nullptr;
  check(cudaHostGetDevicePointer(&on_gpu, data, 0), "map ", name);
  if (on_gpu != data) fail("this GPU cannot read ", name, " at its host address");
  return owner;
}

}  // namespace stepwell::detail
