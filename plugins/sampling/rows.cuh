#pragma once

#include <stepwell/plugin/packet.cuh>

#include "draws.hpp"

namespace stepwell::sampling {

inline constexpr int kThreads = 256;

// kSize neighbours of a row from `first` on, with zeros past its end.
template <int kSize, class Stored>
__device__ Words<kSize, sizeof(Stored)> load_from(const Stored* row, int64_t first,
                                                  int64_t length) {
  const int count = min(int64_t{kSize}, length - first);
  if (count <= 0) return {};
  return GpuPacket<kSize>{first, count, count == kSize && are_vector_aligned(row)}
      .template load<sizeof(Stored)>(row, sizeof(Stored));
}

// Which slab of which row a block or a team has.
struct SlabOf {
  int64_t row, slab;

  __device__ SlabOf(const Rows& rows, uint64_t index)
      : row(index / rows.slabs), slab(index - row * rows.slabs) {}
};

// Rows in pieces of `span`, a block each. They are shorter than slabs if slabs would not fill the
// chip.
struct Pieces {
  int32_t span;
  int64_t per_row, count;

  Pieces(const Context& context, const Rows& rows) : span(kSlab) {
    constexpr int64_t kEnoughPerMultiprocessor = 4;
    while (span > 4 * kThreads && rows.count * ceil_div(rows.categories, span) <
                                      kEnoughPerMultiprocessor * context.multiprocessors())
      span /= 2;
    per_row = ceil_div(rows.categories, span);
    count = rows.count * per_row;
  }
};

struct Piece {
  int64_t row, begin, end;

  __device__ Piece(const Rows& rows, const Pieces& pieces)
      : row(blockIdx.x / static_cast<uint32_t>(pieces.per_row)),
        begin((blockIdx.x - row * pieces.per_row) * pieces.span),
        end(min(begin + pieces.span, rows.categories)) {}
};

// Calls body(first, count, values) for each four neighbours in a block's piece, with several loads
// in flight. `count` is less than four at the end of a row.
template <class Stored, class Body>
__device__ void for_each_quad(const Rows& rows, Piece at, const Body& body) {
  constexpr int kRounds = 4;
  const Stored* row = rows.row<Stored>(at.row);
  const int64_t end = at.end;
#pragma unroll 1
  for (int64_t start = at.begin + 4 * threadIdx.x; start < end; start += kRounds * 4 * kThreads) {
    Words<4, sizeof(Stored)> words[kRounds];
#pragma unroll
    for (int i = 0; i < kRounds; ++i) words[i] = load_from<4>(row, start + i * 4 * kThreads, end);
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      const int64_t first = start + i * 4 * kThreads;
      RealFor<Stored> values[4];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        values[j] = convert<RealFor<Stored>>(words[i].template get<Stored>(j));
      if (first < end) body(first, static_cast<int>(min(int64_t{4}, end - first)), values);
    }
  }
}

}  // namespace stepwell::sampling
