#include <stepwell/plugin/packet.cuh>

#include "copy.hpp"

namespace stepwell::gather {
namespace {

using namespace kit;

constexpr int kThreads = 256;
constexpr int kVectors = CopyPiece::kBytes / kVectorBytes / kThreads;

// Bound by memory; a thread has all of its loads in flight at once.
__global__ void __launch_bounds__(kThreads)
    copy_kernel(const CopyPiece* pieces, const sw_step* step) {
  const auto [from, to, bytes] = pieces[blockIdx.x];
  await_previous_kernel();
  if (step->halted) return;
  const int vectors = are_vector_aligned(from, to) ? bytes / kVectorBytes : 0;
  uint4 held[kVectors];
#pragma unroll
  for (int k = 0, at = threadIdx.x; k < kVectors; ++k, at += kThreads) {
    if (at < vectors) held[k] = reinterpret_cast<const uint4*>(global(from))[at];
  }
#pragma unroll
  for (int k = 0, at = threadIdx.x; k < kVectors; ++k, at += kThreads) {
    if (at < vectors) reinterpret_cast<uint4*>(global(to))[at] = held[k];
  }
  for (int at = vectors * kVectorBytes + threadIdx.x; at < bytes; at += kThreads) to[at] = from[at];
}

}  // namespace

Task plan_on_cuda(const Context& context, const std::vector<CopyPiece>& pieces) {
  return launcher(copy_kernel, std::ssize(pieces), kThreads, context.upload(pieces),
                  context.step());
}

}  // namespace stepwell::gather
