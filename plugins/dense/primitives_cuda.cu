#include <stepwell/plugin/cuda.cuh>
#include <stepwell/plugin/packet.hpp>

#include "cublas_product.cuh"

namespace stepwell::dense {
namespace {

constexpr int kThreads = kWarp * kWarp;
constexpr int kRowsPerThread = 8;
constexpr int kSlabRows = kWarp * kRowsPerThread;

// Sums over the warps of a block, each of whose lanes has a column. Lane 0 of warp i gets column i.
__device__ float sum_over_warps(float value) {
  __shared__ float of_warp[kWarp][kWarp + 1];
  __syncthreads();
  of_warp[threadIdx.x / kWarp][threadIdx.x % kWarp] = value;
  __syncthreads();
  return warp_merge(of_warp[threadIdx.x % kWarp][threadIdx.x / kWarp]);
}

// Bound by latency at the usual batch: a block takes 32 columns of a slab of rows, with all of its
// loads in flight at once. The last block of a column strip adds up the slabs.
template <class Stored>
__global__ void __launch_bounds__(kThreads)
    bias_gradient_kernel(BiasGradient job, int slabs, float* partials, uint32_t* arrivals) {
  const int strip = blockIdx.x / slabs, slab = blockIdx.x % slabs;
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int64_t column = int64_t{strip} * kWarp + lane;
  auto* gradient = static_cast<Stored*>(job.gradient);
  const auto* activation = static_cast<const Stored*>(job.activation);
  const auto offset = [&](int k) {
    return (int64_t{slab} * kSlabRows + k * kWarp + warp) * job.columns + column;
  };
  await_previous_kernel();

  Stored values[kRowsPerThread] = {}, outputs[kRowsPerThread];
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    outputs[k] = convert<Stored>(1.0F);
    if (column >= job.columns || offset(k) >= job.rows * job.columns) continue;
    values[k] = gradient[offset(k)];
    if (activation != nullptr) outputs[k] = activation[offset(k)];
  }
  float sum = 0;
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (convert<float>(outputs[k]) > 0) {
      sum += convert<float>(values[k]);
    } else {
      gradient[offset(k)] = Stored{};
    }
  }
  sum = sum_over_warps(sum);

  if (slabs > 1) {
    if (lane == 0) partials[int64_t{blockIdx.x} * kWarp + warp] = sum;
    __syncthreads();
    if (!is_last_to_arrive(arrivals + strip, slabs)) return;
    sum = 0;
    for (int i = warp; i < slabs; i += kWarp)
      sum += partials[(int64_t{strip} * slabs + i) * kWarp + lane];
    sum = sum_over_warps(sum);
  }
  const int64_t summed = int64_t{strip} * kWarp + warp;
  if (lane == 0 && summed < job.columns)
    static_cast<Stored*>(job.sums)[summed] = convert<Stored>(sum);
}

class CudaPrimitives final : public Primitives {
 public:
  explicit CudaPrimitives(const Context& context) : context_(context), products_(context) {}

  Task plan(const Product& product) override { return products_.plan(product); }

  Task plan(const BiasGradient& job) override {
    const int64_t strips = ceil_div(job.columns, kWarp), slabs = ceil_div(job.rows, kSlabRows);
    return visit_stored<float>(job.dtype, [&]<class Stored>(Stored) {
      return launcher(bias_gradient_kernel<Stored>, strips * slabs, kThreads, job, slabs,
                      context_.allocate<float>(strips * slabs * kWarp),
                      context_.allocate<uint32_t>(strips));
    });
  }

 private:
  Context context_;
  CublasProducts products_;
};

}  // namespace

std::unique_ptr<Primitives> cuda_primitives(const Context& context) {
  return std::make_unique<CudaPrimitives>(context);
}

}  // namespace stepwell::dense
