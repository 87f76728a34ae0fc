#include "uniform_indices.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {
namespace {

Task plan(const Context& context, const Operands& operands) {
  constexpr int64_t kDrawsPerPiece = 1 << 14;
  require(operands.inputs.empty() && operands.outputs.size() == 1,
          "takes nothing, and gives indices");
  const int64_t bound = context.option("bound").integer();
  const UniformIndices job{Indices(operands.outputs[0], "the output", bound),
                           operands.outputs[0].count(), bound, context.step()};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, job);
  }
  return [=, random = context.random()](Stream) {
    if (job.step->halted != 0) return;
    const Generator generator = next_call(random);
    parallel_each(context, job.count, kDrawsPerPiece, [&](int64_t at) { job.draw(at, generator); });
  };
}

}  // namespace

void add_uniform_indices(Plugin& plugin) {
  plugin.op({"uniform_indices",
             "-> indices of any shape, each equally likely to be any number below the bound.",
             {Option::integer("bound", Option::kRequired, "One more than the largest.").at_least(1),
              kRandomName}},
            kIndexDTypes, plan);
}

}  // namespace stepwell::sampling
