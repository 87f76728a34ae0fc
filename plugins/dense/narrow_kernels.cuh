// Both passes of a small classifier in two launches, where library calls would take a dozen. At
// these sizes latency is all that counts: each kernel makes one trip to the L2 cache.
#pragma once

#include "arrivals.cuh"
#include "cross_entropy.hpp"
#include "tiles.cuh"

namespace stepwell::dense {

inline constexpr int kMostLayers = 6;
inline constexpr int kCluster = 8;
inline constexpr int kPassThreads = kTile * kWarp;

// A layer's input columns are divided among the first `holders` blocks of a cluster.
struct NarrowLayer {
  Matrix weight, bias, input, gradient;  // The last is of its output.
  Bits *weight_gradient, *bias_gradient;
  int holders;
  int first_block;  // Of the weight gradients' grid.

  Panel own_weight, own_input, own_output;  // Its output is the next layer's own input.
  Panel all_bias, all_gradient;
  Panel inbox;  // Each holder's partial sums of the own output, as fp32 in the order of its lanes.

  SW_INLINE int tiles() const { return own_weight.rows / kTile; }
  SW_INLINE int own_tiles() const { return own_output.columns / kTile; }
};

struct NarrowStack {
  NarrowLayer layers[kMostLayers];
  int count;
  CrossEntropy loss;
};

#if __CUDA_ARCH__ >= 900
// One block's part in taking 16 rows forward and back. Its columns of every weight stay in shared
// memory for both ways. Forward, blocks send partial sums to whichever holds those columns next;
// backward, each finds the gradient of its own columns and sends it to all.
template <class Stored>
class Passes {
 public:
  __device__ Passes(const NarrowStack& stack, Arrivals* arrivals)
      : stack_(stack), sums_(arrivals), gradients_(arrivals + kMostLayers) {
    if (threadIdx.x < stack.count) {
      const NarrowLayer& layer = stack.layers[threadIdx.x];
      sums_[threadIdx.x].expect(layer.holders * layer.own_tiles() * kTileSums * sizeof(float));
      gradients_[threadIdx.x].expect(kTile * layer.all_gradient.columns * sizeof(Bits));
    }
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }

  __device__ void run() const {
    const int last = stack_.count - 1;
    const int64_t row = first_row_ + warp_;
    const auto target = row < stack_.loss.rows ? stack_.loss.target(row) : CrossEntropy::Target{};
    fetch();
#pragma unroll 1
    for (int i = 0; i <= last; ++i) {
      if (holds(i)) send_partial_sums(i);
      if (holds(min(i + 1, last))) finish_output(i);
    }
    if (holds(last)) find_loss(stack_.layers[last], row, target);
#pragma unroll 1
    for (int i = last; i > 0; --i) {
      if (holds(i)) go_back(i);
    }
  }

 private:
  static constexpr int kTileSums = kTile * kTile;
  static constexpr int kLanes = 16;

  __device__ bool holds(int i) const { return rank_ < stack_.layers[i].holders; }
  __device__ static float value(const Bits* at) { return Stored{*at}.value(); }
  __device__ static float* inbox(const NarrowLayer& layer, int holder) {
    return reinterpret_cast<float*>(layer.inbox.at(0, 0)) + holder * layer.own_tiles() * kTileSums;
  }

  __device__ void fetch() const {
    const NarrowLayer& first = stack_.layers[0];
    first.own_input.fetch<kPassThreads, kLanes>(first.input, first_row_,
                                                rank_ * first.own_input.columns);
#pragma unroll 1
    for (int i = 0; i < stack_.count; ++i) {
      const NarrowLayer& layer = stack_.layers[i];
      if (holds(i))
        layer.own_weight.fetch<kPassThreads, kLanes>(layer.weight, 0,
                                                     rank_ * layer.own_weight.columns);
      layer.all_bias.fetch<kPassThreads, kPassThreads>(layer.bias, 0, 0);
    }
    await_fetches();
  }

  // Every holder of the last layer gets all of the logits, and so needs no second exchange.
  __device__ void send_partial_sums(int i) const {
    const NarrowLayer& layer = stack_.layers[i];
    const bool to_all = i + 1 == stack_.count;
#pragma unroll 1
    for (int job = warp_; job < layer.tiles() * (to_all ? layer.holders : 1); job += kTile) {
      const int receiver = job / layer.own_tiles(), own_tile = job % layer.own_tiles();
      Sums<Stored> sums;
#pragma unroll 4
      for (int depth = 0; depth < layer.own_weight.columns; depth += kTile) {
        sums.add_product(
            Factor::along_rows(layer.own_input, 0, depth),
            Factor::along_rows(layer.own_weight, (to_all ? own_tile : job) * kTile, depth));
      }
      float* to = inbox(layer, rank_) + own_tile * kTileSums + 4 * (threadIdx.x % kWarp);
      sums_[i].send(receiver, to, sums.at[0]);
      sums_[i].send(receiver, to + kTileSums / 2, sums.at[1]);
    }
  }

  __device__ void finish_output(int i) const {
    const NarrowLayer& layer = stack_.layers[i];
    const bool is_last = i + 1 == stack_.count;
    const Bits* bias = layer.all_bias.at(0, is_last ? 0 : rank_ * layer.own_output.columns);
    sums_[i].await();
#pragma unroll 1
    for (int at = threadIdx.x; at < layer.own_tiles() * kTileSums; at += kPassThreads) {
      const int lane = at / 4 % kWarp;
      const int column = Sums<Stored>::column(at / (kTileSums / 2), lane, at % 4);
      float sum = value(bias + column);
#pragma unroll
      for (int holder = 0; holder < kCluster; ++holder)
        sum += holder < layer.holders ? inbox(layer, holder)[at] : 0;
      *layer.own_output.at(Sums<Stored>::row(lane, at % 4), column) =
          convert<Stored>(is_last ? sum : greater(sum, 0.0F)).bits;
    }
    __syncthreads();
  }

  // A warp takes a row.
  __device__ void find_loss(const NarrowLayer& layer, int64_t row,
                            const CrossEntropy::Target& target) const {
    Bits* gradient = layer.all_gradient.at(warp_, 0);
    for (int i = WarpTeam::rank(); i < layer.all_gradient.columns; i += kWarp) gradient[i] = 0;
    if (row < stack_.loss.rows) {
      stack_.loss.do_row(WarpTeam{}, row, target,
                         reinterpret_cast<const Stored*>(layer.own_output.at(warp_, 0)),
                         reinterpret_cast<Stored*>(gradient), rank_ == 0);
    }
    __syncthreads();
    if (stack_.count == 1) keep_gradient(layer);
  }

  __device__ void go_back(int i) const {
    const NarrowLayer& layer = stack_.layers[i];
    const NarrowLayer& below = stack_.layers[i - 1];
    const int first_column = rank_ * layer.own_input.columns;
    if (i + 1 < stack_.count) gradients_[i].await();
#pragma unroll 1
    for (int tile = warp_ * kTile; tile < layer.own_input.columns; tile += kTile * kTile) {
      Sums<Stored> sums;
#pragma unroll 4
      for (int depth = 0; depth < layer.own_weight.rows; depth += kTile) {
        sums.add_product(Factor::along_rows(layer.all_gradient, 0, depth),
                         Factor::along_columns(layer.own_weight, tile, depth));
      }
      sums.for_each_pair([&](int row, int column, float first, float second) {
        const Bits* active = layer.own_input.at(row, tile + column);
        const uint32_t pair = convert<Stored>(value(active) > 0 ? first : 0).bits |
                              convert<Stored>(value(active + 1) > 0 ? second : 0).bits << 16;
        column += first_column + tile;
        if (i == 1) {
          Bits* to = below.gradient.data + (first_row_ + row) * below.gradient.pitch + column;
          *reinterpret_cast<uint32_t*>(global(to)) = pair;
        } else {
          for (int holder = 0; holder < below.holders; ++holder)
            gradients_[i - 1].send(holder, below.all_gradient.at(row, column), pair);
        }
      });
    }
    layer.own_input.store<kPassThreads, kLanes>(layer.input, first_row_, first_column);
    keep_gradient(layer);
  }

  __device__ void keep_gradient(const NarrowLayer& layer) const {
    if (rank_ == 0) layer.all_gradient.store<kPassThreads, kLanes>(layer.gradient, first_row_, 0);
  }

  const NarrowStack& stack_;
  Arrivals *sums_, *gradients_;
  const int rank_ = blockIdx.x % kCluster;
  const int first_row_ = blockIdx.x / kCluster * kTile;
  const int warp_ = threadIdx.x / kWarp;
};
#endif

// It leaves each layer's input and the gradient of its output in global memory.
template <class Stored>
__global__ void __launch_bounds__(kPassThreads, 2)
    passes_kernel(const __grid_constant__ NarrowStack stack) {
#if __CUDA_ARCH__ >= 900
  __shared__ Arrivals arrivals[2 * kMostLayers];
  const Passes<Stored> passes(stack, arrivals);
  await_previous_kernel();
  passes.run();
#endif
}

struct WeightBlock {
  static constexpr int kOutputs = 32, kInputs = 64, kSlab = 256;
  static constexpr int kThreads = kOutputs / kTile * kInputs / kTile * kWarp;
  SW_INLINE static Panel gradient() { return {0, kSlab, kOutputs}; }
  SW_INLINE static Panel input() { return {gradient().bytes(), kSlab, kInputs}; }
};

// A block sums a patch of one weight's gradient over the batch, and a warp a tile of it. A bias's
// gradient is the product with ones. One more block averages the loss.
template <class Stored>
__global__ void __launch_bounds__(WeightBlock::kThreads)
    weight_gradients_kernel(const __grid_constant__ NarrowStack stack) {
#if __CUDA_ARCH__ >= 900
  using Block = WeightBlock;
  if (blockIdx.x + 1 == gridDim.x) {
    await_previous_kernel();
    return stack.loss.average(BlockTeam<Block::kThreads>{});
  }
  int i = stack.count - 1;
  while (stack.layers[i].first_block > blockIdx.x) --i;
  const NarrowLayer layer = stack.layers[i];
  const int outputs = layer.weight.rows, inputs = layer.weight.columns;
  const int patch = blockIdx.x - layer.first_block, across = ceil_div(inputs, Block::kInputs);
  const int output = patch / across * Block::kOutputs, input = patch % across * Block::kInputs;
  const int warp = threadIdx.x / kWarp;
  const int down = warp % (Block::kOutputs / kTile) * kTile;
  const int right = warp / (Block::kOutputs / kTile) * kTile;

  Sums<Stored> of_weight, of_bias;
  for (int row = 0; row < layer.input.rows; row += Block::kSlab) {
    // The stack's own input is older than the kernel before this one.
    if (row == 0 && i > 0) await_previous_kernel();
    Block::input().fetch<Block::kThreads, Block::kInputs / kPerVector>(layer.input, row, input);
    if (row == 0 && i == 0) await_previous_kernel();
    Block::gradient().fetch<Block::kThreads, Block::kOutputs / kPerVector>(layer.gradient, row,
                                                                           output);
    await_fetches();
#pragma unroll 8
    for (int depth = 0; depth < Block::kSlab; depth += kTile) {
      const Factor gradient = Factor::along_columns(Block::gradient(), down, depth);
      of_weight.add_product(gradient, Factor::along_columns(Block::input(), right, depth));
      if (input + right == 0) of_bias.add_product(gradient, Factor::ones<Stored>());
    }
    __syncthreads();
  }
  of_weight.for_each_pair([&](int row, int column, float first, float second) {
    row += output + down;
    column += input + right;
    Bits* to = global(layer.weight_gradient) + row * inputs + column;
    if (row < outputs && column < inputs) to[0] = convert<Stored>(first).bits;
    if (row < outputs && column + 1 < inputs) to[1] = convert<Stored>(second).bits;
  });
  of_bias.for_each_pair([&](int row, int column, float sum, float) {
    row += output + down;
    if (row < outputs && input + right + column == 0)
      layer.bias_gradient[row] = convert<Stored>(sum).bits;
  });
#endif
}

}  // namespace stepwell::dense
