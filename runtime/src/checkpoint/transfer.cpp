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

// Calls copy(device, host, bytes) for what `held` has of the bytes at `offset` in the tensor.
template <class Copy>
void for_overlap(const Tensor& tensor, const Tensor& held, uint64_t offset, std::span<char> bytes,
                 const Copy& copy) {
  char* const wanted = tensor.data<char>() + offset;
  char* const begin = std::max(wanted, held.data<char>());
  char* const end = std::min(wanted + bytes.size(), held.data<char>() + held.bytes());
  if (begin < end) copy(begin, &bytes[begin - wanted], end - begin);
}

}  // namespace

void Transfer::in_pieces(uint64_t bytes, const Piece& each) const {
  for (uint64_t offset = 0; offset < bytes; offset += kPieceBytes) {
    each(offset, {static_cast<char*>(buffer_.get()), std::min(kPieceBytes, bytes - offset)});
  }
}

void Transfer::download(const Tensor& tensor, const Tensor& held, const Group* others,
                        const Piece& consume) const {
  const auto read = [&](uint64_t offset, std::span<char> bytes) {
    if (others != nullptr) std::ranges::fill(bytes, 0);
    for_overlap(tensor, held, offset, bytes, [&](char* device, char* host, size_t size) {
      backend_.copy_now(host, device, size);
    });
    if (others != nullptr) others->merge_bits(bytes.data(), bytes.size());
  };
  if (tensor.is_contiguous()) {
    return in_pieces(tensor.bytes(), [&](uint64_t offset, std::span<char> piece) {
      read(offset, piece);
      consume(offset, piece);
    });
  }
  std::vector<char> stored(tensor.bytes());
  std::vector<char> logical(tensor.bytes());
  read(0, stored);
  for_each_element(tensor, [&](int64_t to, int64_t from) {
    std::copy_n(&stored[from], width_of(tensor.dtype()), &logical[to]);
  });
  consume(0, logical);
}

void Transfer::upload(const Tensor& tensor, const Tensor& held, const Piece& produce) const {
  const auto write = [&](uint64_t offset, std::span<char> bytes) {
    for_overlap(tensor, held, offset, bytes, [&](char* device, char* host, size_t size) {
      backend_.copy_now(device, host, size);
    });
  };
  if (tensor.is_contiguous()) {
    return in_pieces(tensor.bytes(), [&](uint64_t offset, std::span<char> piece) {
      produce(offset, piece);
      write(offset, piece);
    });
  }
  std::vector<char> stored(tensor.bytes());
  std::vector<char> logical(tensor.bytes());
  produce(0, logical);
  for_each_element(tensor, [&](int64_t from, int64_t to) {
    std::copy_n(&logical[from], width_of(tensor.dtype()), &stored[to]);
  });
  write(0, stored);
}

}  // namespace stepwell::detail
