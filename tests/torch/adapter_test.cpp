// adapter_test DEVICE trains one awkward model with Stepwell and with torch::optim, and compares.
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adamw.h>

#include <iostream>
#include <stepwell/torch.hpp>

namespace sw = stepwell;

struct Awkward : torch::nn::Module {
  explicit Awkward(const torch::Device& device) {
    torch::manual_seed(1);
    const auto random = [&](at::IntArrayRef shape) {
      return torch::randn(shape, torch::kDouble).to(device);
    };
    filter = register_parameter("filter",
                                random({4, 3, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast));
    tied = register_parameter("tied", random({4, 4}));
    register_parameter("tied_again", tied);
    sometimes = register_parameter("sometimes", random({4}));
    frozen = register_parameter("frozen", random({4}), false);
    register_parameter("never", random({4}));
    images = register_buffer("images", random({5, 3, 4, 4}));
  }

  torch::Tensor loss(int step) const {
    auto x =
        torch::conv2d(images, filter).mean({2, 3}).matmul(tied).tanh().matmul(tied.t()) + frozen;
    return (step % 3 == 1 ? x * sometimes : x).square().mean();
  }

  torch::Tensor filter, tied, sometimes, frozen, images;
};

int main(int argc, char** argv) try {
  const torch::Device device(argc > 1 ? argv[1] : "cpu");
  Awkward ours(device);
  Awkward theirs(device);
#ifdef STEPWELL_TORCH_HAS_CUDA
  if (device.is_cuda()) c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool());
#endif
  sw::TorchRuntime runtime(
      sw::Config::from_string(
          "hooks: [loss_scale, {type: clip_grad_norm, max_norm: 1}, {type: adamw, lr: 0.01}]"),
      ours);
  runtime.prepare();
  const std::vector<torch::Tensor> trained = {theirs.filter, theirs.tied, theirs.sometimes};
  torch::optim::AdamW optimizer(trained, 0.01);

  std::vector<torch::Tensor> old_gradients;  // Holding them makes each new one move.
  for (int step = 0; step < 10; ++step) {
    ours.zero_grad();
    runtime.backward(ours.loss(step));
    if (step == 4) ours.filter.mutable_grad() = ours.filter.grad().contiguous();
    runtime.step();
    old_gradients.push_back(ours.tied.grad());

    optimizer.zero_grad();
    theirs.loss(step).backward();
    torch::nn::utils::clip_grad_norm_(trained, 1);
    optimizer.step();
  }
  ours.zero_grad();
  runtime.backward(ours.loss(0) * INFINITY);
  runtime.step();
  const sw::Status status = runtime.synchronize();
  sw::require(status.updates == 10 && status.loss_scale == 32768, "the overflow was not skipped");
  for (const auto& named : ours.named_parameters()) {
    sw::require(torch::allclose(named.value(), theirs.named_parameters()[named.key()], 0, 1e-7),
                "'", named.key(), "' differs from torch::optim's");
  }
  std::cout << "Stepwell agrees with torch::optim on " << runtime.device().name() << "\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
