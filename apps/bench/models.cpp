#include "case.hpp"

namespace bench {
namespace {

Sizes gpt2(int64_t d, int layers) {
  Sizes sizes = {50257 * d, 1024 * d};
  for (int i = 0; i < layers; ++i) {
    sizes.insert(sizes.end(),
                 {d, d, 3 * d * d, 3 * d, d * d, d, d, d, 4 * d * d, 4 * d, 4 * d * d, d});
  }
  sizes.insert(sizes.end(), {d, d});
  return sizes;
}

Sizes resnet50() {
  Sizes sizes;
  const auto convolution_and_norm = [&](int64_t in, int64_t out, int64_t kernel) {
    for (const int64_t size : {in * out * kernel * kernel, out, out}) sizes.push_back(size);
  };
  convolution_and_norm(3, 64, 7);
  int64_t in = 64;
  int64_t width = 64;
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      convolution_and_norm(in, width, 1);
      convolution_and_norm(width, width, 3);
      convolution_and_norm(width, 4 * width, 1);
      if (block == 0) convolution_and_norm(in, 4 * width, 1);
      in = 4 * width;
    }
    width *= 2;
  }
  sizes.insert(sizes.end(), {in * 1000, 1000});
  return sizes;
}

}  // namespace

Sizes model_sizes(const std::string& model) {
  if (model == "mlp") return {200704, 256, 32768, 128, 1280, 10};
  if (model == "lora") return Sizes(448, 32768);  // NOLINT(modernize-return-braced-init-list)
  if (model == "resnet50") return resnet50();
  return model == "gpt2" ? gpt2(768, 12) : gpt2(1600, 48);
}

}  // namespace bench
