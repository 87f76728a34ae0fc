#pragma once

#include <stepwell/tensor.hpp>

namespace stepwell::kit {

inline constexpr std::array kIndexDTypes = {DType::i64, DType::i32};

// Marks an unused place in a list of indices that has a fixed length.
inline constexpr int64_t kPadding = -1;

SW_INLINE bool is_within(int64_t index, int64_t bound) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(bound);
}

// A tensor of i64 or i32. One uniform branch costs less than compiling each kernel twice.
class Indices {
 public:
  // `what` names it in errors. With `bound`, it must be able to hold every index below that.
  Indices(const Tensor& tensor, const char* what, int64_t bound = 0)
      : data_(tensor.data()), wide_(tensor.dtype() == DType::i64) {
    require(wide_ || tensor.dtype() == DType::i32, what, " must be i64 or i32, not ", tensor);
    require(tensor.is_contiguous(), what, " must be contiguous");
    require(wide_ || bound - 1 <= INT32_MAX, what, " must be i64 to count up to ", bound);
  }

  SW_INLINE int64_t operator[](int64_t at) const {
    return wide_ ? static_cast<const int64_t*>(data_)[at] : static_cast<const int32_t*>(data_)[at];
  }
  SW_INLINE void set(int64_t at, int64_t index) const {
    if (wide_) {
      static_cast<int64_t*>(data_)[at] = index;
    } else {
      static_cast<int32_t*>(data_)[at] = static_cast<int32_t>(index);
    }
  }

 private:
  void* data_;
  bool wide_;
};

}  // namespace stepwell::kit
