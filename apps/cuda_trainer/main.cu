// Linear regression in plain CUDA. The trainer owns its memory, its stream and its graph; Stepwell
// draws each batch, gathers it, checks the numbers, clips and updates.
#include <cstdio>
#include <random>
#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

constexpr int kRows = 10'000, kFeatures = 64, kBatch = 256, kSteps = 2000;

constexpr const char* kConfig = R"(
device: cuda
hooks:
  - {type: sampler, batch_size: 256}
  - {type: gather}
  - {type: check_numerics}
  - {type: clip_grad_norm, max_norm: 1}
  - {type: adam, lr: 0.02, schedule: {type: cosine, steps: 2000}}
)";

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

using Floats = std::unique_ptr<float, cudaError_t (*)(void*)>;

Floats to_gpu(const std::vector<float>& values) {
  float* data = nullptr;
  check(cudaMalloc(&data, values.size() * sizeof(float)));
  check(cudaMemcpy(data, values.data(), values.size() * sizeof(float), cudaMemcpyDefault));
  return {data, cudaFree};
}

// One block: a thread takes a row for the errors, and then a feature for the gradient.
__global__ void forward_backward(const float* x, const float* y, const float* weights,
                                 float* gradient) {
  __shared__ float errors[kBatch];
  const int own = threadIdx.x;
  errors[own] = -y[own];
  for (int i = 0; i < kFeatures; ++i) errors[own] += weights[i] * x[own * kFeatures + i];
  __syncthreads();
  if (own >= kFeatures) return;
  float sum = 0;
  for (int row = 0; row < kBatch; ++row) sum += errors[row] * x[row * kFeatures + own];
  gradient[own] = 2 * sum / kBatch;
}

int main() try {
  sw::Runtime runtime(sw::Config::from_string(kConfig));

  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> truth(kFeatures), x(kRows * kFeatures), y(kRows), learned(kFeatures);
  for (float& weight : truth) weight = normal(random);
  for (int i = 0; i < kRows * kFeatures; ++i)
    y[i / kFeatures] += truth[i % kFeatures] * (x[i] = normal(random));
  const Floats all_x = to_gpu(x), all_y = to_gpu(y), weights = to_gpu(learned),
               gradient = to_gpu(learned);

  const auto view = [&](const Floats& data, const sw::Shape& shape) {
    return sw::Tensor(data.get(), sw::DType::f32, shape, runtime.device());
  };
  runtime.add_table("data.x", view(all_x, {kRows, kFeatures}));
  runtime.add_table("data.y", view(all_y, {kRows}));
  runtime.add_parameter("weights", view(weights, {kFeatures}), view(gradient, {kFeatures}));
  runtime.prepare();

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t step = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  runtime.begin_step(stream);
  forward_backward<<<1, kBatch, 0, stream>>>(runtime.tensor("batch.x").data<float>(),
                                             runtime.tensor("batch.y").data<float>(), weights.get(),
                                             gradient.get());
  runtime.end_step(stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&step, graph));

  for (int i = 0; i < kSteps; ++i) {
    check(cudaGraphLaunch(step, stream));
    runtime.poll();  // It never waits, and throws if the run has halted.
  }
  const sw::Status status = runtime.synchronize(stream);
  check(cudaGraphExecDestroy(step));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));

  runtime.download(learned.data(), runtime.tensor("weights"));
  float worst = 0;
  for (int i = 0; i < kFeatures; ++i) worst = std::max(worst, std::fabs(learned[i] - truth[i]));
  std::printf("after %ld updates, the weights are within %.1e of the truth\n", status.updates,
              worst);
  return worst < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
