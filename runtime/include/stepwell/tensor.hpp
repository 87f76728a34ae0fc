#pragma once

#include <algorithm>
#include <span>
#include <stepwell/dtype.hpp>
#include <stepwell/error.hpp>
#include <vector>

namespace stepwell {

enum class DeviceKind : int32_t { cpu = SW_CPU, cuda = SW_CUDA };

enum class Memory : int32_t {
  host = SW_MEMORY_HOST,
  device = SW_MEMORY_DEVICE,
  pinned = SW_MEMORY_PINNED,
  peer = SW_MEMORY_PEER,
  spread = SW_MEMORY_SPREAD,  // A unified table with several shards.
};

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int ordinal = 0;

  bool is_cuda() const { return kind == DeviceKind::cuda; }
  std::string name() const { return is_cuda() ? concat("cuda:", ordinal) : "cpu"; }
};

using Stream = sw_stream;  // A cudaStream_t converts to it.
using Shape = std::vector<int64_t>;

// A view of memory that someone else owns.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const sw_tensor& view) : view_(view) {}

  // Strides count elements, and default to row-major order.
  Tensor(void* data, DType dtype, const Shape& shape, Device device, const Shape& strides = {})
      : Tensor(data, dtype, shape, device.is_cuda() ? Memory::device : Memory::host, strides) {}

  Tensor(void* data, DType dtype, const Shape& shape, Memory memory, const Shape& strides = {}) {
    require(shape.size() <= SW_MAX_RANK, "a tensor has at most ", SW_MAX_RANK, " dimensions");
    require(strides.empty() || strides.size() == shape.size(), "a tensor of ", shape.size(),
            " dimensions was given ", strides.size(), " strides");
    require(reinterpret_cast<uintptr_t>(data) % std::min(width_of(dtype), 8) == 0, "the address ",
            data, " is not aligned for ", dtype);
    view_.data = data;
    view_.dtype = static_cast<int32_t>(dtype);
    view_.memory = static_cast<int32_t>(memory);
    view_.rank = static_cast<int32_t>(shape.size());
    int64_t bytes = width_of(dtype);
    for (int axis = rank() - 1; axis >= 0; --axis) {
      require(shape[axis] >= 0, "a tensor's size cannot be ", shape[axis]);
      view_.shape[axis] = shape[axis];
      view_.strides[axis] = strides.empty() ? bytes / width_of(dtype) : strides[axis];
      require(!__builtin_mul_overflow(bytes, std::max<int64_t>(shape[axis], 1), &bytes),
              "a tensor's sizes pass the limit of 2^63 bytes");
    }
  }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(view_.data);
  }
  DType dtype() const { return DType{view_.dtype}; }
  Memory memory() const { return Memory{view_.memory}; }
  int rank() const { return view_.rank; }
  int64_t size(int axis) const { return view_.shape[axis]; }
  int64_t stride(int axis) const { return view_.strides[axis]; }
  Shape shape() const { return {view_.shape, view_.shape + rank()}; }
  Shape strides() const { return {view_.strides, view_.strides + rank()}; }
  const sw_tensor& abi() const { return view_; }

  // The number of elements in the dimensions from `first_axis` on.
  int64_t count(int first_axis = 0) const {
    int64_t product = 1;
    for (int axis = first_axis; axis < rank(); ++axis) product *= size(axis);
    return product;
  }
  size_t bytes() const { return count() * width_of(dtype()); }

  // Whether the dimensions from `first_axis` on are in row-major order, with no gaps.
  bool is_contiguous(int first_axis = 0) const {
    for (int axis = first_axis; axis < rank(); ++axis) {
      if (size(axis) > 1 && stride(axis) != count(axis + 1) && count() > 0) return false;
    }
    return true;
  }

  // The dimensions longer than one, from the outermost in memory to the innermost.
  std::vector<int> memory_order() const {
    std::vector<int> axes;
    for (int axis = 0; axis < rank(); ++axis) {
      if (size(axis) > 1) axes.push_back(axis);
    }
    std::sort(axes.begin(), axes.end(), [&](int a, int b) { return stride(a) > stride(b); });
    return axes;
  }

  // Whether the elements fill one run of memory in some order, as a transposed tensor's do.
  bool is_dense() const {
    int64_t inner = count();
    if (inner == 0) return true;
    for (const int axis : memory_order()) {
      inner /= size(axis);
      if (stride(axis) != inner) return false;
    }
    return true;
  }

  Tensor reshaped(const Shape& shape) const {
    Tensor result(data(), dtype(), shape, memory());
    require(memory() != Memory::spread && is_contiguous() && result.count() == count(),
            "cannot view ", *this, " as ", result);
    result.view_.table = view_.table;
    return result;
  }

  // Rows [begin, end) of the first dimension.
  Tensor rows(int64_t begin, int64_t end) const {
    require(rank() > 0 && 0 <= begin && begin <= end && end <= size(0), "rows ", begin, " to ", end,
            " are outside ", *this);
    require(memory() != Memory::spread, "cannot take a range of rows from ", *this);
    Tensor result = *this;
    result.view_.data = data<char>() + begin * stride(0) * width_of(dtype());
    result.view_.shape[0] = end - begin;
    return result;
  }

  friend std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
    out << tensor.dtype() << " [";
    for (int axis = 0; axis < tensor.rank(); ++axis) out << (axis ? ", " : "") << tensor.size(axis);
    return out << (tensor.memory() == Memory::spread ? "] in several shards" : "]");
  }

 private:
  sw_tensor view_{sizeof(sw_tensor), nullptr, SW_F32, SW_MEMORY_HOST, 1, {0}, {1}, nullptr};
};

// An op's tensors.
struct Operands {
  std::vector<Tensor> inputs, outputs;

  static Operands from_abi(const sw_operands& abi) {
    Operands operands;
    for (int i = 0; i < abi.input_count; ++i) operands.inputs.emplace_back(*abi.inputs[i]);
    for (int i = 0; i < abi.output_count; ++i) operands.outputs.emplace_back(*abi.outputs[i]);
    return operands;
  }

  template <class Body>
  void with_abi(const Body& body) const {
    std::vector<const sw_tensor*> all;
    all.reserve(inputs.size() + outputs.size());
    for (const Tensor& tensor : inputs) all.push_back(&tensor.abi());
    for (const Tensor& tensor : outputs) all.push_back(&tensor.abi());
    body(sw_operands{sizeof(sw_operands), all.data(), all.data() + inputs.size(),
                     static_cast<int32_t>(inputs.size()), static_cast<int32_t>(outputs.size())});
  }
};

}  // namespace stepwell
