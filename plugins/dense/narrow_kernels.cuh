// Both passes of a small classifier in two launches, where library calls would take a dozen. At
// these sizes latency is all that counts: each kernel makes one trip to the L2 cache, and its time
// is the number of instructions that a warp runs. So the layers are unrolled and the loops are not.
#pragma once

#include "arrivals.cuh"
#include "cross_entropy.hpp"
#include "tiles.cuh"

namespace stepwell::dense {

inline constexpr int kMostLayers = 4;
inline constexpr int kCluster = 8;
inline constexpr int kPassThreads = kTile * kWarp;

// A layer's input columns are divided among the first `holders` blocks of a cluster.
struct NarrowLayer {
  Matrix weight, bias, input, gradient;  // The last is of its output.
  Bits *weight_gradient, *bias_gradient;
  int holders;
  int sends;         // Tiles of partial sums, from each holder.
  int per_own_tile;  // 2^16 / own_tiles(), rounded up.
  int first_block;   // Of the weight gradients' grid.

  Panel own_weight, own_input, own_output;  // Its output is the next layer's own input.
  Panel all_bias, all_gradient;
  Panel inbox;  // Partial sums of the own output, as fp32 [tile, holder, lane's order].

  SW_INLINE int own_tiles() const { return own_output.columns >> 4; }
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
template <class Stored, int kLayers>
class Passes {
 public:
  __device__ Passes(const NarrowStack& stack, Arrivals* arrivals)
      : stack_(stack), sums_(arrivals), gradients_(arrivals + kLayers) {
    for (int i = 0; i < 2 * kLayers && threadIdx.x == 0; ++i) arrivals[i].open();
    __syncthreads();
    if (threadIdx.x < kLayers) {
      const NarrowLayer& layer = stack.layers[threadIdx.x];
      sums_[threadIdx.x].expect(layer.holders * layer.own_tiles() * kTileSums * sizeof(float));
      gradients_[threadIdx.x].expect(kTile * layer.all_gradient.columns * sizeof(Bits));
    }
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }

  __device__ void run() const {
    fetch();
    const int row = first_row_ + warp_;
    const auto target = row < stack_.loss.rows ? stack_.loss.target(row) : CrossEntropy::Target{};
    await_fetches();
#pragma unroll
    for (int i = 0; i <= kLast; ++i) {
      if (holds(i)) send_partial_sums(i);
      if (holds(lesser(i + 1, kLast))) finish_output(i);
    }
    if (holds(kLast)) find_loss(row, target);
#pragma unroll
    for (int i = kLast; i > 0; --i) {
      if (holds(i)) go_back(i);
    }
  }

 private:
  static constexpr int kLast = kLayers - 1;
  static constexpr int kTileSums = kTile * kTile;
  static constexpr int kWarps = kPassThreads / kWarp;

  __device__ bool holds(int i) const { return rank_ < stack_.layers[i].holders; }
  __device__ static float value(const Bits* at) { return Stored{*at}.value(); }
  __device__ static const float* inbox(const NarrowLayer& layer, int tile) {
    return reinterpret_cast<float*>(layer.inbox.at(0, 0)) + tile * kCluster * kTileSums;
  }

  __device__ void fetch() const {
    constexpr int kLanes = 16;
    const NarrowLayer& first = stack_.layers[0];
    const int first_column = rank_ * first.own_input.columns;
    first.own_weight.fetch<kPassThreads, kLanes>(first.weight, 0, first_column);
    if (warp_ < kWarps / 2) {
      first.own_input.fetch<kPassThreads / 2, kLanes>(first.input, first_row_, first_column);
#pragma unroll
      for (int i = 0; i < kLayers; ++i) {
        const NarrowLayer& layer = stack_.layers[i];
        if (warp_ == i) layer.all_bias.fetch<kWarp, kWarp>(layer.bias, 0, 0);
      }
      return;
    }
#pragma unroll
    for (int i = 1; i < kLayers; ++i) {
      const NarrowLayer& layer = stack_.layers[i];
      layer.own_weight.fetch<kPassThreads / 2, 4>(layer.weight, 0, rank_ * layer.own_input.columns);
    }
  }

  // Every holder of the last layer gets all of the logits, and so needs no second exchange.
  __device__ void send_partial_sums(int i) const {
    const NarrowLayer& layer = stack_.layers[i];
#pragma unroll 1
    for (int job = warp_; job < layer.sends; job += kWarps) {
      const int receiver = job * layer.per_own_tile >> 16;
      const int own_tile = job - receiver * layer.own_tiles();
      const auto sums = Sums<Stored>::of(
          Rows(layer.own_input, 0), Rows(layer.own_weight, (i == kLast ? own_tile : job) * kTile),
          layer.own_input.columns);
      const float* to = inbox(layer, own_tile) + rank_ * kTileSums + 4 * WarpTeam::rank();
      sums_[i].send(receiver, to, sums.at[0]);
      sums_[i].send(receiver, to + kTileSums / 2, sums.at[1]);
    }
  }

  __device__ void finish_output(int i) const {
    const NarrowLayer& layer = stack_.layers[i];
    const int at = threadIdx.x % kTileSums, lane = at / 4 % kWarp;
    const Bits* bias = layer.all_bias.at(0, i == kLast ? 0 : rank_ * layer.own_output.columns);
#pragma unroll 1
    for (int tile = threadIdx.x / kTileSums; tile < layer.own_tiles();
         tile += kPassThreads / kTileSums) {
      const int column = tile * kTile + Sums<Stored>::column(at / (kTileSums / 2), lane, at % 4);
      Bits* to = layer.own_output.at(Sums<Stored>::row(lane, at % 4), column);
      float sum = value(bias + column);
      sums_[i].await();
#pragma unroll
      for (int holder = 0; holder < kCluster; ++holder) {
        const float partial = inbox(layer, tile)[holder * kTileSums + at];
        sum += holder < layer.holders ? partial : 0;
      }
      *to = convert<Stored>(i == kLast ? sum : greater(sum, 0.0F)).bits;
    }
    __syncthreads();
  }

  // A warp takes a row.
  __device__ void find_loss(int row, const CrossEntropy::Target& target) const {
    const NarrowLayer& layer = stack_.layers[kLast];
    Bits* gradient = layer.all_gradient.at(warp_, 0);
#pragma unroll 1
    for (int i = WarpTeam::rank(); i < layer.all_gradient.columns; i += kWarp) gradient[i] = 0;
    if (row < stack_.loss.rows) {
      const auto* logits = reinterpret_cast<const Stored*>(layer.own_output.at(warp_, 0));
      const auto softmax = stack_.loss.differentiate<1>(
          WarpTeam{}, target, logits, reinterpret_cast<Stored*>(gradient), stack_.loss.classes);
      // Block 0 has the most to do afterwards.
      if (rank_ + 1 == layer.holders && WarpTeam::rank() == 0)
        stack_.loss.partial_losses[row] = stack_.loss.loss_of(row, target, softmax);
    }
    __syncthreads();
    if (kLayers == 1) keep_gradient(layer);
  }

  // Where it is sent on, a warp works a tile out for each receiver.
  __device__ void go_back(int i) const {
    const NarrowLayer& layer = stack_.layers[i];
    const NarrowLayer& below = stack_.layers[i - 1];
    const int first_column = rank_ * layer.own_input.columns;
    const int copies = i == 1 ? 1 : kCluster, receiver = warp_ % copies;
    if (warp_ >= kWarps / 2)
      layer.own_input.store<kPassThreads / 2>(layer.input, first_row_, first_column);
    if (i < kLast) gradients_[i].await();
#pragma unroll 1
    for (int tile = warp_ / copies * kTile; tile < layer.own_input.columns;
         tile += kWarps / copies * kTile) {
      const auto sums = Sums<Stored>::of(Rows(layer.all_gradient, 0),
                                         Columns(layer.own_weight, tile), layer.own_weight.rows);
      sums.for_each_pair([&](int row, int column, float first, float second) {
        const Bits* active = layer.own_input.at(row, tile + column);
        const uint32_t pair = convert<Stored>(value(active) > 0 ? first : 0).bits |
                              convert<Stored>(value(active + 1) > 0 ? second : 0).bits << 16;
        column += first_column + tile;
        if (i == 1) {
          Bits* to = below.gradient.data + ((first_row_ + row) * below.gradient.pitch + column);
          *reinterpret_cast<uint32_t*>(global(to)) = pair;
        } else if (receiver < below.holders) {
          gradients_[i - 1].send(receiver, below.all_gradient.at(row, column), pair);
        }
      });
    }
    keep_gradient(layer);
  }

  __device__ void keep_gradient(const NarrowLayer& layer) const {
    if (rank_ == 0 && warp_ >= kWarps / 2)
      layer.all_gradient.store<kPassThreads / 2>(layer.gradient, first_row_, 0);
  }

  const NarrowStack& stack_;
  Arrivals *sums_, *gradients_;
  const int rank_ = blockIdx.x % kCluster;
  const int first_row_ = blockIdx.x / kCluster * kTile;
  const int warp_ = threadIdx.x / kWarp;
};
#endif

// It leaves each layer's input and the gradient of its output in global memory.
template <class Stored, int kLayers>
__global__ void __launch_bounds__(kPassThreads, 2)
    passes_kernel(const __grid_constant__ NarrowStack stack) {
#if __CUDA_ARCH__ >= 900
  __shared__ Arrivals arrivals[2 * kLayers];
  const Passes<Stored, kLayers> passes(stack, arrivals);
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
    return stack.loss.average(BlockTeam<Block::kThreads>{}, stack.loss.rows);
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
    Columns gradients(Block::gradient(), down), inputs(Block::input(), right);
#pragma unroll
    for (int depth = 0; depth < Block::kSlab; depth += kTile) {
      const Factor gradient = gradients.next();
      of_weight.add_product(gradient, inputs.next());
      of_bias.add_product(gradient, Factor::ones<Stored>());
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
  if (input + right > 0) return;
  of_bias.for_each_pair([&](int row, int column, float sum, float) {
    row += output + down;
    if (row < outputs && column == 0) layer.bias_gradient[row] = convert<Stored>(sum).bits;
  });
#endif
}

}  // namespace stepwell::dense
