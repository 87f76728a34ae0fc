#include "checkpoint/transfer.hpp"

namespace stepwell::detail {
namespace {

// Calls move(row-major offset, memory offset) for each element, in bytes.
template <class Move>
void for_each_element(const Tensor& tensor, const Move& move) {
  const int64_t width = width_of(tensor.dtype());
  const int64_t count = tensor.count();
  Shape index(tensor.rank());
  for (int64_t logical = 0, offset = 0; logical < count; ++logical) {
    move(logical * width, offset * width);
    for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
      offset += tensor.stride(axis);
      if (++index[axis] < tensor.size(axis)) break;
      offset -= tensor.stride(axis) * tensor.size(axis);
      index[axis] = 0;
    }
  }
}

}  // namespace

void Transfer::in_pieces(uint64_t bytes, const Piece& each) const {
  for (uint64_t offset = 0; offset < bytes; offset += kPieceBytes) {
    each(offset, {static_cast<char*>(buffer_.get()), std::min(kPieceBytes, bytes - offset)});
  }
}

void Transfer::download(const Tensor& tensor, const Piece& consume) const {
  if (tensor.is_contiguous()) {
    return in_pieces(tensor.bytes(), [&](uint64_t offset, std::span<char> piece) {
      backend_.copy_now(piece.data(), tensor.data<char>() + offset, piece.size());
      consume(offset, piece);
    });
  }
  std::vector<char> stored(tensor.bytes());
  std::vector<char> logical(tensor.bytes());
  backend_.copy_now(stored.data(), tensor.data(), stored.size());
  for_each_element(tensor, [&](int64_t to, int64_t from) {
    std::copy_n(&stored[from], width_of(tensor.dtype()), &logical[to]);
  });
  consume(0, logical);
}

void Transfer::upload(const Tensor& tensor, const Piece& produce) const {
  if (tensor.is_contiguous()) {
    return in_pieces(tensor.bytes(), [&](uint64_t offset, std::span<char> piece) {
      produce(offset, piece);
      backend_.copy_now(tensor.data<char>() + offset, piece.data(), piece.size());
    });
  }
  std::vector<char> stored(tensor.bytes());
  std::vector<char> logical(tensor.bytes());
  produce(0, logical);
  for_each_element(tensor, [&](int64_t from, int64_t to) {
    std::copy_n(&logical[from], width_of(tensor.dtype()), &stored[to]);
  });
  backend_.copy_now(tensor.data(), stored.data(), stored.size());
}

}  // namespace stepwell::detail
