// Loops on the CPU, over threads from the runtime.
#pragma once

#include <stepwell/plugin/chunks.hpp>
#include <stepwell/plugin/packet.hpp>

namespace stepwell::kit {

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
