// What a stack of layers is made of. Each device has its own; the stack is planned once for both.
#pragma once

#include <stepwell/plugin/plugin.hpp>

namespace stepwell::dense {

using namespace kit;

inline constexpr std::array kDenseDTypes = {DType::f32, DType::f16, DType::bf16};

// result = relu(left * right + bias), over contiguous row-major matrices of one dtype.
struct Product {
  Tensor left, right, result;
  bool left_transposed = false, right_transposed = false;
  const void* bias = nullptr;
  bool relu = false;

  int64_t depth() const { return left.size(left_transposed ? 0 : 1); }
};

// Zeroes `gradient` where `activation` is not positive, if there is one, and sums its columns.
struct BiasGradient {
  void* gradient;
  const void* activation;
  void* sums;
  int64_t rows, columns;
  DType dtype;
};

class Primitives {
 public:
  virtual ~Primitives() = default;
  virtual Task plan(const Product& product) = 0;
  virtual Task plan(const BiasGradient& job) = 0;
};

// Tasks from one Primitives share its scratch memory, so they belong on one stream.
std::unique_ptr<Primitives> cpu_primitives(const Context& context);
std::unique_ptr<Primitives> cuda_primitives(const Context& context);

}  // namespace stepwell::dense
