#include "pack.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::numerics {

Task plan_pack(const Context& context, const Tensor& from, const Tensor& to) {
  constexpr int64_t kElementsPerPiece = 1 << 13;
  const Pack pack{from.data<char>(), to.data<char>(), Axes::to_row_major(from), from.count(),
                  width_of(from.dtype())};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(pack);
  }
  return [=](Stream) {
    parallel_each(context, pack.count, kElementsPerPiece, [&](int64_t i) { pack.move(i); });
  };
}

}  // namespace stepwell::numerics
