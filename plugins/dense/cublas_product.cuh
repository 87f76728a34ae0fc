// A Product on cuBLASLt, which is column-major: it computes result^T = right^T * left^T.
#pragma once

#include <cublasLt.h>

#include <numeric>

#include "primitives.hpp"

namespace stepwell::dense {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt: ", cublasLtGetStatusString(status));
}

template <class Handle, class... Parameters, class... Arguments>
auto make_handle(cublasStatus_t (*create)(Handle*, Parameters...),
                 cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle{};
  check(create(&handle, arguments...));
  return std::shared_ptr<std::remove_pointer_t<Handle>>(handle, destroy);
}

class CublasProducts {
 public:
  explicit CublasProducts(const Context& context)
      : library_(make_handle(cublasLtCreate, cublasLtDestroy)),
        workspace_(context.allocate<char>(kWorkspaceBytes)) {}

  Task plan(const Product& product) const {
    const auto a = layout(product.right), b = layout(product.left), d = layout(product.result);
    const auto operation = describe(product);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(library_.get(), operation.get(), a.get(), b.get(), d.get(),
                                         d.get(), preference(product).get(), 1, &best, &found));
    if (found == 0) fail("cuBLASLt has no kernel for ", product.left, " times ", product.right);
    return [=, library = library_, workspace = workspace_](Stream stream) {
      const float one = 1, zero = 0;
      check(cublasLtMatmul(library.get(), operation.get(), &one, product.right.data(), a.get(),
                           product.left.data(), b.get(), &zero, product.result.data(), d.get(),
                           product.result.data(), d.get(), &best.algo, workspace, kWorkspaceBytes,
                           static_cast<cudaStream_t>(stream)));
    };
  }

 private:
  static constexpr size_t kWorkspaceBytes = 8 << 20;

  static std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout(const Tensor& matrix) {
    const cudaDataType type = matrix.dtype() == DType::f32   ? CUDA_R_32F
                              : matrix.dtype() == DType::f16 ? CUDA_R_16F
                                                             : CUDA_R_16BF;
    return make_handle(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type,
                       matrix.size(1), matrix.size(0), matrix.size(1));
  }

  static std::shared_ptr<cublasLtMatmulDescOpaque_t> describe(const Product& product) {
    const auto operation = make_handle(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                                       CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check(cublasLtMatmulDescSetAttribute(operation.get(), attribute,
                                           static_cast<const void*>(&value), sizeof value));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.right_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (product.bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          product.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
    }
    return operation;
  }

  // A split sum is finished in fp32 and in a fixed order. For f32 every scheme does that. Summing
  // in place is slower to start, but without it cuBLASLt leaves a large batch's sum to a few
  // blocks.
  static uint32_t reduction_schemes(const Product& product) {
    constexpr int64_t kLargeBatch = 1024;
    const bool sums_large_batch = product.left_transposed && product.depth() > kLargeBatch;
    return sums_large_batch && product.result.dtype() == DType::f32
               ? CUBLASLT_REDUCTION_SCHEME_MASK
               : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  }

  static std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference(const Product& product) {
    const auto preference =
        make_handle(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(
          cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value));
    };
    const auto alignment = [](const void* first, const void* second = nullptr) {
      const auto bits = reinterpret_cast<uintptr_t>(first) | reinterpret_cast<uintptr_t>(second);
      return static_cast<uint32_t>(std::gcd(uintptr_t{256}, bits));
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction_schemes(product));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(product.right.data()));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(product.left.data()));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(product.result.data(), product.bias));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(product.result.data(), product.bias));
    return preference;
  }

  std::shared_ptr<cublasLtContext> library_;
  void* workspace_;
};

}  // namespace stepwell::dense
