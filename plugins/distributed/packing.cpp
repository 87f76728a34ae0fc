#include "packing.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::distributed {
namespace {

template <class Real>
void move_run(const Packing& packing, const Run& run) {
  void* tensor = packing.tensor(run);
  if (packing.is_idle(tensor)) return;
  bool nonfinite = false;
  vectorized([&] {
    for_each_cpu_packet({0, run.count, 0, 0, 1}, 0, [&](const auto& packet) {
      nonfinite |= packing.move<Real>(packet, tensor, run.wire);
    });
  });
  if (nonfinite && packing.saw_nonfinite != nullptr)
    DeviceAtomic<int32_t>(*packing.saw_nonfinite).store(1);
}

}  // namespace

Task plan_packing(const Context& context, Packing packing, const std::vector<Span>& spans) {
  int64_t total = 0;
  for (const Span& span : spans) total += span.elements.end - span.elements.begin;
  const int64_t size = chunk_size(context, total, kLightChunks);
  std::vector<Run> runs;
  for (const auto& [id, elements, wire] : spans) {
    for (int64_t at = elements.begin; at < elements.end; at += size) {
      runs.push_back({id, static_cast<int32_t>(lesser(size, elements.end - at)), at,
                      wire != nullptr ? wire + (at - elements.begin) * width_of(packing.wire_dtype)
                                      : nullptr});
    }
  }
  packing.runs = context.upload(runs);
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(packing, std::ssize(runs));
  }
  const auto move = packing.dtype == DType::f64 ? move_run<double> : move_run<float>;
  return [=, count = std::ssize(runs)](Stream) {
    context.parallel_for(count, [&](int64_t i) { move(packing, packing.runs[i]); });
  };
}

}  // namespace stepwell::distributed
