#include "ema.hpp"

#include <stepwell/plugin/cpu.hpp>
#include <stepwell/plugin/optimizer/setup.hpp>

namespace stepwell::optim {
namespace {

void declare(const HookContext& hook) {
  for (const sw_parameter* parameter : hook.selected_parameters()) {
    const bool wide = tensor_of(parameter->weight).dtype() == DType::f64;
    hook.provide_state(state_name(hook, parameter, "average"), wide ? DType::f64 : DType::f32,
                       SW_PER_ELEMENT, parameter);
    hook.provide_state(state_name(hook, parameter, "step"), DType::i64, SW_PER_PARAMETER,
                       parameter);
  }
}

Task plan_on_cpu(const Context& hook, const EmaArguments& arguments,
                 const ChunkTable<int64_t>& table) {
  return [=](Stream) {
    if (!arguments.is_due()) return;
    const auto each = [&](const Chunk& chunk) {
      vectorized([&] {
        for_each_cpu_packet(chunk, 0, [&](const auto& packet) {
          blend(packet, arguments.averages[chunk.item], *arguments.decay);
        });
      });
      return 0;
    };
    table.reduce_on_cpu(hook, each,
                        [&](int32_t item, int64_t) { ++*arguments.averages[item].updates; });
  };
}

void plan(const HookContext& hook) {
  std::vector<Average> averages;
  std::vector<ChunkItem> items;
  for (const sw_parameter* parameter : hook.selected_parameters()) {
    const Tensor weights = tensor_of(parameter->weight);
    items.push_back(chunk_item(static_cast<int32_t>(averages.size()), parameter));
    averages.push_back({weights.data(), weights.dtype(),
                        hook.need(state_name(hook, parameter, "average")).data(),
                        hook.need(state_name(hook, parameter, "step")).data<int64_t>()});
  }
  const EmaArguments arguments{hook.step(), hook.option("decay").on_device(),
                               hook.upload(averages)};
  const ChunkTable<int64_t> table(hook, make_chunks(hook, items, kLightChunks));
  if constexpr (kWithCuda) {
    if (hook.on_cuda()) return hook.schedule(Stage::after, plan_ema_on_cuda(arguments, table));
  }
  hook.schedule(Stage::after, plan_on_cpu(hook, arguments, table));
}

}  // namespace

void add_ema(Plugin& plugin) {
  plugin.hook({"ema",
               "Keeps a running average of each weight, as the tensor NAME/PARAMETER/average.",
               {Option::number("decay", "0.999", "The share of the average that each update keeps.")
                    .at_least(0)
                    .at_most(1)
                    .live(),
                kParamsOption, kExcludeOption}},
              declare, plan);
}

}  // namespace stepwell::optim
