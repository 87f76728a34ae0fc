#include "device/backend.hpp"

namespace stepwell::detail {

std::unique_ptr<Backend> make_cuda_backend(std::optional<int> /*ordinal*/, int /*local_rank*/) {
  refuse("this build has no CUDA (install the CUDA Toolkit and build again to use a GPU)");
}

}  // namespace stepwell::detail
