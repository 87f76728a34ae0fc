// Stepwell in a libtorch trainer, in place of torch::optim. It is only a header: the Stepwell
// library does not link libtorch.
#pragma once

#include <torch/nn/module.h>
#include <torch/types.h>
#include <torch/utils.h>

#include <set>
#include <stepwell/stepwell.hpp>

#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDAStream.h>
#define STEPWELL_TORCH_HAS_CUDA
#endif

namespace stepwell {

namespace detail {

inline constexpr std::pair<DType, at::ScalarType> kTorchTypes[] = {
    {DType::f64, at::kDouble},
    {DType::f32, at::kFloat},
    {DType::f16, at::kHalf},
    {DType::bf16, at::kBFloat16},
    {DType::f8e4m3, at::kFloat8_e4m3fn},
    {DType::f8e5m2, at::kFloat8_e5m2},
    {DType::c32, at::kComplexHalf},
    {DType::c64, at::kComplexFloat},
    {DType::c128, at::kComplexDouble},
    {DType::i64, at::kLong},
    {DType::i32, at::kInt},
    {DType::i16, at::kShort},
    {DType::i8, at::kChar},
    {DType::u8, at::kByte},
    {DType::boolean, at::kBool}};

}  // namespace detail

// A view: the torch tensor must outlive its use.
inline Tensor from_torch(const at::Tensor& tensor) {
  require(
      tensor.defined() && tensor.layout() == at::kStrided && (tensor.is_cpu() || tensor.is_cuda()),
      "Stepwell takes torch tensors that are defined, not sparse, and on the CPU or CUDA");
  for (const auto& [dtype, type] : detail::kTorchTypes) {
    if (type != tensor.scalar_type()) continue;
    return {tensor.data_ptr(), dtype, tensor.sizes().vec(),
            tensor.is_cuda() ? Memory::device : Memory::host, tensor.strides().vec()};
  }
  refuse("Stepwell has no dtype for torch's ", tensor.scalar_type());
}

// Also a view. `device` is its runtime's.
inline at::Tensor to_torch(const Tensor& tensor, Device device) {
  const at::Device place = tensor.memory() == Memory::device
                               ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(device.ordinal))
                               : at::Device(at::kCPU);
  for (const auto& [dtype, type] : detail::kTorchTypes) {
    if (dtype != tensor.dtype() || tensor.memory() == Memory::spread) continue;
    return at::from_blob(tensor.data(), tensor.shape(), tensor.strides(),
                         at::dtype(type).device(place));
  }
  refuse("torch cannot view ", tensor);
}

// A runtime for a module's parameters, on their device and on torch's current stream. Its buffers
// and frozen parameters go into checkpoints too. Make it after the module is on its device.
class TorchRuntime : public Runtime {
 public:
  TorchRuntime(Config config, const torch::nn::Module& module)
      : Runtime(on_device_of(module, config)) {
    std::set<const void*> seen;  // A tied weight goes by its first name.
    for (const auto& tensors : {module.named_parameters(), module.named_buffers()}) {
      for (const auto& named : tensors) {
        const at::Tensor& tensor = named.value();
        if (!tensor.defined() || !seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
        if (tensor.requires_grad()) {
          const Trained& trained =
              trained_.emplace_back(Trained{named.key(), tensor, at::empty_like(tensor)});
          add_parameter(named.key(), from_torch(tensor), from_torch(trained.gradient));
        } else {
          add_state(named.key(), from_torch(kept_.emplace_back(tensor.detach())));
        }
      }
    }
    const Tensor loss = allocate(DType::f32, {});
    add_metric("loss", loss);
    loss_ = to_torch(loss, device());
  }

  Stream stream() const {
#ifdef STEPWELL_TORCH_HAS_CUDA
    if (device().is_cuda()) return c10::cuda::getCurrentCUDAStream(loss_.device().index()).stream();
#endif
    require(!device().is_cuda(),
            "compile with CUDA's headers, so that torch's stream can be found");
    return nullptr;
  }

  // A named tensor, such as "batch.indices", after prepare().
  at::Tensor operator[](const std::string& name) const { return to_torch(tensor(name), device()); }

  // Records the loss, and backpropagates it times the loss scale.
  void backward(const at::Tensor& loss) {
    loss_.copy_(loss.detach().reshape({}));
    (loss * (*this)["loss_scale"]).backward();
  }

  // Checks, clips and updates. Parameters with no gradient are left alone. It throws once it learns
  // that the run has halted.
  Status step() {
    std::vector<MovedGradient> moves;
    for (Trained& trained : trained_) find_gradient(trained, moves);
    if (!moves.empty()) set_gradients(moves, stream());
    for (Trained& trained : trained_) trained.bound = address_of(trained.gradient);
    end_step(stream());
    for (Trained& trained : trained_) trained.gradient.reset();  // Torch frees in stream order.
    return poll();
  }

 private:
  struct Trained {
    std::string name;
    at::Tensor weight;
    at::Tensor gradient;  // It keeps the memory at `bound` until the step is enqueued.
    const void* bound = gradient.data_ptr();
    at::Tensor storage = weight.detach();
  };

  static const Config& on_device_of(const torch::nn::Module& module, Config& config) {
    const auto parameters = module.parameters();
    require(!parameters.empty(), "the module has no parameters");
    config.set("device", parameters[0].device().str());
    return config;
  }

  static const void* address_of(const at::Tensor& tensor) {
    return tensor.defined() ? tensor.data_ptr() : nullptr;
  }

  static void find_gradient(Trained& trained, std::vector<MovedGradient>& moves) {
    require(trained.weight.data_ptr() == trained.storage.data_ptr(), "the parameter '",
            trained.name, "' has moved; make the runtime after the last call of to()");
    at::Tensor gradient = trained.weight.grad();
    if (gradient.defined() &&
        (gradient.is_sparse() || gradient.strides() != trained.weight.strides())) {
      const at::NoGradGuard no_grad;
      gradient = at::empty_like(trained.weight).copy_(gradient.to_dense());
    }
    trained.gradient = gradient;
    if (address_of(gradient) == trained.bound) return;
    moves.push_back(
        {trained.name, gradient.defined() ? std::optional(from_torch(gradient)) : std::nullopt});
  }

  std::vector<Trained> trained_;
  std::vector<at::Tensor> kept_;
  at::Tensor loss_;
};

}  // namespace stepwell
