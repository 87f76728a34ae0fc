#include "device/backend.hpp"

#include <charconv>

namespace stepwell::detail {

std::unique_ptr<Backend> make_backend(const std::string& request, int local_rank) {
  if (request == "cpu") return make_cpu_backend();
  if (request == "cuda") return make_cuda_backend(std::nullopt, local_rank);
  if (request == "auto") {
    try {
      return make_cuda_backend(std::nullopt, local_rank);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::input) throw;
      auto backend = make_cpu_backend();
      backend->description += concat(", because ", error.what());
      return backend;
    }
  }
  constexpr std::string_view kPrefix = "cuda:";
  if (request.starts_with(kPrefix)) {
    int ordinal = 0;
    const char* end = request.data() + request.size();
    const auto parsed = std::from_chars(request.data() + kPrefix.size(), end, ordinal);
    if (parsed.ec == std::errc{} && parsed.ptr == end) return make_cuda_backend(ordinal);
  }
  refuse("it must be auto, cpu, cuda or cuda:N");
}

}  // namespace stepwell::detail
