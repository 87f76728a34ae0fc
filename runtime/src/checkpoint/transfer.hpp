#pragma once

#include "device/backend.hpp"
#include "pipeline/group.hpp"

namespace stepwell::detail {

// Moves dense tensors between the device and row-major bytes on the host, a piece at a time. Only
// a tensor in another memory order is held whole, to be reordered.
class Transfer {
 public:
  // It reads or fills the bytes at this offset into the row-major tensor.
  using Piece = std::function<void(uint64_t offset, std::span<char> bytes)>;
  static constexpr size_t kPieceBytes = 4 << 20;

  explicit Transfer(Backend& backend)
      : backend_(backend), buffer_(backend.allocate_mapped(kPieceBytes)) {}

  // `held` is the tensor, or the flat part of it that has memory. With `others`, all ranks call
  // this, and the rest comes from them.
  void download(const Tensor& tensor, const Tensor& held, const Group* others,
                const Piece& consume) const;
  void upload(const Tensor& tensor, const Tensor& held, const Piece& produce) const;
  // The pieces of `bytes` bytes, in one buffer.
  void in_pieces(uint64_t bytes, const Piece& each) const;

 private:
  Backend& backend_;
  Owned buffer_;
};

}  // namespace stepwell::detail
