// A GPT-2 style decoder with no biases, whose output layer is tied to its token embedding.
#pragma once

#include <torch/nn/module.h>
#include <torch/types.h>

struct GptShape {
  int64_t vocabulary, context, layers, heads, width;
  double dropout;
};

struct Block : torch::nn::Module {
  static constexpr double kSpread = 0.02;

  explicit Block(const GptShape& shape) : shape(shape) {
    const int64_t width = shape.width;
    // Each block adds to the residual stream twice.
    const double residual_spread = kSpread / std::sqrt(2 * shape.layers);
    norm1 = register_parameter("norm1", torch::ones(width));
    attend = register_parameter("attend", torch::randn({3 * width, width}) * kSpread);
    merge = register_parameter("merge", torch::randn({width, width}) * residual_spread);
    norm2 = register_parameter("norm2", torch::ones(width));
    widen = register_parameter("widen", torch::randn({4 * width, width}) * kSpread);
    narrow = register_parameter("narrow", torch::randn({width, 4 * width}) * residual_spread);
  }

  torch::Tensor forward(torch::Tensor x) {
    const double drop = is_training() ? shape.dropout : 0;
    const auto qkv = torch::linear(torch::layer_norm(x, shape.width, norm1), attend)
                         .unflatten(2, {3, shape.heads, -1})
                         .permute({2, 0, 3, 1, 4})
                         .unbind();
    const auto heads = torch::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, drop, true);
    x = x + torch::dropout(torch::linear(heads.transpose(1, 2).flatten(2), merge), drop, true);
    const auto hidden = torch::gelu(torch::linear(torch::layer_norm(x, shape.width, norm2), widen));
    return x + torch::dropout(torch::linear(hidden, narrow), drop, true);
  }

  GptShape shape;
  torch::Tensor norm1, attend, merge, norm2, widen, narrow;
};

struct Gpt : torch::nn::Module {
  explicit Gpt(const GptShape& shape) : shape(shape) {
    tokens = register_parameter("tokens",
                                torch::randn({shape.vocabulary, shape.width}) * Block::kSpread);
    places =
        register_parameter("places", torch::randn({shape.context, shape.width}) * Block::kSpread);
    for (int64_t i = 0; i < shape.layers; ++i)
      blocks.push_back(
          register_module("block" + std::to_string(i), std::make_shared<Block>(shape)));
    norm = register_parameter("norm", torch::ones(shape.width));
  }

  // [batch, time] -> the logits of each next token.
  torch::Tensor forward(const torch::Tensor& text) {
    auto x = torch::embedding(tokens, text) + places.slice(0, 0, text.size(1));
    x = torch::dropout(x, shape.dropout, is_training());
    for (const auto& block : blocks) x = block->forward(x);
    return torch::linear(torch::layer_norm(x, shape.width, norm), tokens);
  }

  GptShape shape;
  torch::Tensor tokens, places, norm;
  std::vector<std::shared_ptr<Block>> blocks;
};
