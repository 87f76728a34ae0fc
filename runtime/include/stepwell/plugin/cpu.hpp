// Loops on the CPU: threads from the runtime, and vector instructions chosen at run time.
#pragma once

#include <stepwell/plugin/chunks.hpp>
#include <stepwell/plugin/packet.hpp>

namespace stepwell::kit {

#ifdef __x86_64__
template <class Body>
__attribute__((target("avx2,bmi2,fma"), flatten)) void run_with_avx2(const Body& body) {
  body();
}
#endif

// Runs a copy of `body`, and of all that it calls, that was compiled for this processor's vectors.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("fma")) {
    return run_with_avx2(body);
  }
#endif
  body();
}

// Runs body(begin, end), vectorised, over [0, count) in pieces of `grain`. The pieces do not
// depend on the number of threads, so neither do the results.
template <class Body>
void parallel_ranges(const Context& context, int64_t count, int64_t grain, const Body& body) {
  context.parallel_for(ceil_div(count, grain), [&](int64_t piece) {
    vectorized([&] { body(piece * grain, lesser(count, (piece + 1) * grain)); });
  });
}

template <class Body>
void parallel_each(const Context& context, int64_t count, int64_t grain, const Body& body) {
  parallel_ranges(context, count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

// Any length, from element `first` of the chunk on.
template <class Body>
void for_each_cpu_packet(const Chunk& chunk, int first, const Body& body) {
  constexpr int kSize = 128;  // A packet's working arrays stay in the first-level cache.
  for (int at = first; at < chunk.count; at += kSize) {
    body(CpuPacket<kSize, false>{chunk.begin + at, lesser(kSize, chunk.count - at)});
  }
}

// As many whole packets as fit. Returns the elements that they cover.
template <int kSize, class Body>
int for_each_whole_cpu_packet(const Chunk& chunk, const Body& body) {
  const int end = chunk.count / kSize * kSize;
  for (int64_t at = chunk.begin; at < chunk.begin + end; at += kSize)
    body(CpuPacket<kSize, true>{at});
  return end;
}

}  // namespace stepwell::kit
