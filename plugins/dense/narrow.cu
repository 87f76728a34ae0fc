#include "layers.hpp"
#include "narrow_kernels.cuh"

namespace stepwell::dense {
namespace {

// Each 16 rows read every weight again, so cuBLASLt catches up on larger batches.
constexpr int64_t kMostRows = 1024;
constexpr int64_t kMostWidth = 1 << 13;  // More cannot fit, and less cannot overflow an int.

int round_up(int64_t value, int unit) { return static_cast<int>(ceil_div(value, unit) * unit); }

Matrix matrix_of(const Tensor& tensor) {
  const auto columns = static_cast<int>(tensor.size(tensor.rank() - 1));
  if (tensor.rank() == 1) return {tensor.data<Bits>(), 1, columns, 0};
  return {tensor.data<Bits>(), static_cast<int>(tensor.size(0)), columns, columns};
}

// Lays out shared memory, and returns its size.
int lay_out(NarrowStack& stack, const std::vector<Layer>& layers) {
  int bytes = 0;
  const auto panel = [&](int rows, int columns) {
    const Panel placed{bytes, rows, columns};
    bytes += placed.bytes();
    return placed;
  };
  const auto share_of = [](int64_t width) { return round_up(ceil_div(width, kCluster), kTile); };
  int inbox_rows[2] = {};
  Panel input = panel(kTile, share_of(layers[0].input.size(1)));
  for (int i = 0; i < stack.count; ++i) {
    NarrowLayer& layer = stack.layers[i];
    const int64_t width = layers[i].weight.size(0);
    const int share = i + 1 < stack.count ? share_of(width) : round_up(width, kTile);
    const int padded = round_up(width, share);
    layer.holders = static_cast<int>(ceil_div(layers[i].input.size(1), input.columns));
    layer.own_input = input;
    layer.own_weight = panel(padded, input.columns);
    layer.own_output = input = panel(kTile, share);
    layer.all_bias = panel(1, padded);
    layer.all_gradient = panel(i > 0 || stack.count == 1 ? kTile : 0, padded);
    layer.sends = padded / kTile * (i + 1 < stack.count ? 1 : layer.holders);
    layer.per_own_tile = ceil_div(1 << 16, layer.own_tiles());
    inbox_rows[i % 2] = std::max(inbox_rows[i % 2], kCluster * share);
  }
  // No block sends for a layer before all have read what came for the last but one.
  for (int parity = 0; parity < 2; ++parity) {
    for (int i = parity; i < stack.count; i += 2) stack.layers[i].inbox = {bytes, 0, 0};
    bytes += inbox_rows[parity] * kTile * static_cast<int>(sizeof(float));
  }
  return bytes;
}

// Returns the number of blocks that the weight gradients take.
int bind_memory(const Context& context, NarrowStack& stack, const std::vector<Layer>& layers) {
  Matrix input = matrix_of(layers[0].input);
  int blocks = 0;
  for (int i = 0; i < stack.count; ++i) {
    NarrowLayer& layer = stack.layers[i];
    // Its padding is read too, but reaches only sums that are never stored.
    const auto scratch = [&] {
      const int padded = layer.own_weight.rows;
      return Matrix{context.allocate<Bits>(round_up(input.rows, kTile) * padded), input.rows,
                    padded, padded};
    };
    layer.weight = matrix_of(layers[i].weight);
    layer.bias = matrix_of(layers[i].bias);
    layer.weight_gradient = layers[i].weight_gradient.data<Bits>();
    layer.bias_gradient = layers[i].bias_gradient.data<Bits>();
    layer.gradient = scratch();
    layer.input = input;
    if (i + 1 < stack.count) input = scratch();
    layer.first_block = blocks;
    blocks += ceil_div(layer.weight.rows, WeightBlock::kOutputs) *
              ceil_div(layer.weight.columns, WeightBlock::kInputs);
  }
  return blocks;
}

template <class Stored>
Task plan_as(const Context& context, const std::vector<Layer>& layers, const CrossEntropy& loss) {
  NarrowStack stack{{}, static_cast<int>(layers.size()), loss};
  const int bytes = lay_out(stack, layers);
  const auto kernel = std::array{passes_kernel<Stored, 1>, passes_kernel<Stored, 2>,
                                 passes_kernel<Stored, 3>, passes_kernel<Stored, kMostLayers>}
                          .at(stack.count - 1);
  if (!is_for_hopper(kernel) || bytes > open_shared_memory(context, kernel)) return {};
  open_shared_memory(context, weight_gradients_kernel<Stored>);
  const int patches = bind_memory(context, stack, layers);
  const Grid passes{ceil_div(loss.rows, kTile) * kCluster, kPassThreads, static_cast<size_t>(bytes),
                    kCluster};
  const Panel last = WeightBlock::input();
  const Grid weights{patches + 1, WeightBlock::kThreads,
                     static_cast<size_t>(last.offset + last.bytes())};
  return in_turn(
      {launcher(kernel, passes, stack), launcher(weight_gradients_kernel<Stored>, weights, stack)});
}

}  // namespace

Task plan_narrow_on_cuda(const Context& context, const std::vector<Layer>& layers,
                         const CrossEntropy& loss) {
  const DType dtype = layers[0].input.dtype();
  const auto is_wide = [](const Layer& layer) {
    return std::max(layer.weight.size(0), layer.weight.size(1)) > kMostWidth;
  };
  if (dtype == DType::f32 || loss.rows > kMostRows || layers.size() > kMostLayers ||
      std::any_of(layers.begin(), layers.end(), is_wide))
    return {};
  return dtype == DType::bf16 ? plan_as<BFloat16>(context, layers, loss)
                              : plan_as<Float16>(context, layers, loss);
}

}  // namespace stepwell::dense
