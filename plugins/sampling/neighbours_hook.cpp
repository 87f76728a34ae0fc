#include "neighbours.hpp"
#include "sampling.hpp"

namespace stepwell::sampling {
namespace {

std::string counts_name(size_t hop) { return concat("tree.counts", hop + 1); }

void declare(const HookContext& hook) {
  const auto sizes = tree_sizes(hook.need(hook.option("seeds").string()).count(),
                                hook.option("fanout").integers());
  const bool is_small = hook.need("graph.offsets").count() <= INT32_MAX;
  hook.provide("tree.nodes", is_small ? DType::i32 : DType::i64, {sizes.back()}, 0);
  for (size_t hop = 0; hop + 1 < sizes.size(); ++hop)
    hook.provide(counts_name(hop), DType::i32, {sizes[hop]}, 0);
}

void plan(const HookContext& hook) {
  Operands operands{{hook.need("graph.offsets"), hook.need("graph.neighbours"),
                     hook.need(hook.option("seeds").string())},
                    {hook.output("tree.nodes")}};
  if (hook.find("graph.masses") != nullptr) operands.inputs.push_back(hook.need("graph.masses"));
  std::string fanouts;
  for (const int64_t fanout : hook.option("fanout").integers()) {
    operands.outputs.push_back(hook.output(counts_name(operands.outputs.size() - 1)));
    fanouts += concat(fanout, ",");
  }
  hook.schedule(Stage::batch, hook.plan("sample_neighbours", operands,
                                        concat("{fanout: [", fanouts, "], replacement: ",
                                               hook.option("replacement").string(), "}")));
}

}  // namespace

void add_neighbours_hook(Plugin& plugin) {
  plugin.hook({"neighbours",
               "Samples graph.offsets and graph.neighbours, by graph.masses if there are any, into "
               "tree.nodes and tree.counts1, tree.counts2, ...",
               {kFanout, kReplacement,
                Option::string("seeds", "batch.nodes", "The tensor of nodes to start from.")},
               SW_CAPTURE_SAFE | SW_RUNS_AHEAD | SW_DRAWS_BY_RANK},
              declare, plan);
}

}  // namespace stepwell::sampling
