#pragma once

#include <stepwell/plugin/packet.cuh>

#include "draws.hpp"

namespace stepwell::sampling {

inline constexpr int kThreads = 256;

template <class Real, int kSize>
struct Weights {
  Real at[kSize];
};

// Reads a row as weights, with zeros past its end. Loading and decoding are apart, so that several
// loads can be in flight. One for logits is made after await_previous_kernel.
template <class Stored, bool kLogits>
class RowReader {
 public:
  using Real = std::conditional_t<kLogits, float, RealFor<Stored>>;
  template <int kSize>
  using Loaded = Words<kSize, sizeof(Stored)>;

  __device__ RowReader(const Rows& rows, int64_t row)
      : data_(global(rows.row<Stored>(row))),
        length_(rows.categories),
        sieve_(kLogits ? rows.sieve.of_row(row) : RowSieve{}) {}

  template <int kSize>
  __device__ Loaded<kSize> load(int64_t first) const {
    if (first + kSize <= length_) {
      return are_vector_aligned(data_) ? load_full<kSize, true>(data_ + first)
                                       : load_full<kSize, false>(data_ + first);
    }
    Loaded<kSize> words;
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      words.set(i,
                first + i < length_ ? data_[first + i] : convert<Stored>(kLogits ? -INFINITY : 0));
    return words;
  }

  template <int kSize>
  __device__ Weights<Real, kSize> decode(const Loaded<kSize>& words, int64_t first) const {
    Weights<Real, kSize> weights;
#pragma unroll
    for (int i = 0; i < kSize; ++i) weights.at[i] = weigh(words.template get<Stored>(i), first + i);
    return weights;
  }

  template <int kSize>
  __device__ Weights<Real, kSize> read(int64_t first) const {
    return decode(load<kSize>(first), first);
  }
  __device__ Real operator[](int64_t category) const { return weigh(data_[category], category); }

 private:
  __device__ Real weigh(Stored value, int64_t category) const {
    if constexpr (kLogits) {
      return sieve_(convert<float>(value), category);
    } else {
      return convert<Real>(value);
    }
  }

  const Stored* data_;
  int64_t length_;
  RowSieve sieve_;
};

// Calls body(std::type_identity<Reader>{}).
template <class Body>
Task visit_reader(const Rows& rows, const Body& body) {
  return visit_float(rows.dtype, [&]<class Stored>(Stored) {
    return rows.sieve.peaks != nullptr ? body(std::type_identity<RowReader<Stored, true>>{})
                                       : body(std::type_identity<RowReader<Stored, false>>{});
  });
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

// Calls body(first, weights) for each four neighbours in a block's piece, with several loads in
// flight.
template <class Reader, class Body>
__device__ void for_each_quad(const Reader& reader, Piece at, const Body& body) {
  constexpr int kRounds = 4, kRound = 4 * kThreads;
  const auto length = static_cast<int>(at.end - at.begin);
#pragma unroll 1
  for (int start = 4 * threadIdx.x; start < length; start += kRounds * kRound) {
    const int64_t first = at.begin + start;
    typename Reader::template Loaded<4> words[kRounds];
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      if (start + i * kRound < length) words[i] = reader.template load<4>(first + i * kRound);
    }
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      if (start + i * kRound < length)
        body(first + i * kRound, reader.decode(words[i], first + i * kRound).at);
    }
  }
}

}  // namespace stepwell::sampling
