// 16 x 16 tiles of 16-bit matrices in shared memory, on the tensor cores.
#pragma once

#include <stepwell/plugin/packet.cuh>

namespace stepwell::dense {

using namespace kit;
using Bits = uint16_t;  // An f16 or a bf16.

inline constexpr int kTile = 16;
inline constexpr int kPerVector = kVectorBytes / sizeof(Bits);

// Row-major, in global memory. It reads as zero beyond its edges.
struct Matrix {
  Bits* data;
  int rows, columns, pitch;
  bool aligned = are_vector_aligned(data) && pitch % kPerVector == 0;
};

// Row-major, in shared memory. A spare vector in each row spreads a column over the banks.
struct Panel {
  int offset, rows, columns;

  SW_INLINE int pitch() const { return columns + kPerVector; }
  SW_INLINE int bytes() const { return rows * pitch() * static_cast<int>(sizeof(Bits)); }
  __device__ Bits* at(int row, int column) const {
    extern __shared__ __align__(kVectorBytes) char shared[];
    return reinterpret_cast<Bits*>(shared + offset) + row * pitch() + column;
  }

  // Starts to fill it from `matrix`, from that row and column on. kLanes threads share a row.
  template <int kThreads, int kLanes>
  __device__ void fetch(const Matrix& matrix, int first_row, int first_column) const {
    constexpr int kStep = kThreads / kLanes;
    const int present = min(rows, matrix.rows - first_row);
    for_each_column<kThreads, kLanes>([&](int row, int column) {
      const int count = min(matrix.columns - first_column - column, kPerVector);
      const Bits* from = matrix.data + ((first_row + row) * matrix.pitch + first_column + column);
      uint32_t to = address(row, column);
      const auto advance = [&](int end, const auto& body) {
#pragma unroll 1
        for (; row < end; row += kStep, from += kStep * matrix.pitch, to += kStep * 2 * pitch())
          body();
      };
      // cp.async can take part of a vector too, but compute-sanitizer holds it to all 16 bytes.
      if (count == kPerVector && matrix.aligned) {
        advance(present, [&] {
          asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
        });
      }
      advance(rows, [&] {
        Words<kPerVector, 2> words;
        if (row < present && count > 0) words = GpuPacket<kPerVector>{0, count}.load<2>(from, 2);
        *reinterpret_cast<uint4*>(at(row, column)) = bit_cast<uint4>(words);
      });
    });
  }

  // Its 16 rows, to a matrix of our own that is aligned and padded to hold them.
  template <int kThreads>
  __device__ void store(const Matrix& matrix, int first_row, int first_column) const {
    for_each_column<kThreads, kThreads / kTile>([&](int row, int column) {
      Bits* to = matrix.data + ((first_row + row) * matrix.pitch + first_column + column);
      *reinterpret_cast<uint4*>(global(to)) = *reinterpret_cast<const uint4*>(at(row, column));
    });
  }

  __device__ uint32_t address(int row, int column) const {
    return __cvta_generic_to_shared(at(row, column));
  }

 private:
  // body(this thread's first row, column), for each of its vectors along a row.
  template <int kThreads, int kLanes, class Body>
  __device__ void for_each_column(const Body& body) const {
#pragma unroll 1
    for (int column = threadIdx.x % kLanes * kPerVector; column < columns;
         column += kLanes * kPerVector) {
      body(static_cast<int>(threadIdx.x % kThreads / kLanes), column);
    }
  }
};

__device__ inline void await_fetches() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// A warp's factor of a product: quarters, by the half of the result and the half of the depth.
struct Factor {
  uint32_t quarter[2][2];

  template <bool kDepthIsDown>
  __device__ static Factor load(uint32_t address) {
    Factor f;
    if constexpr (kDepthIsDown) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f.quarter[0][0]), "=r"(f.quarter[0][1]), "=r"(f.quarter[1][0]),
                     "=r"(f.quarter[1][1])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f.quarter[0][0]), "=r"(f.quarter[1][0]), "=r"(f.quarter[0][1]),
                     "=r"(f.quarter[1][1])
                   : "r"(address)
                   : "memory");
    }
    return f;
  }
  template <class Stored>
  __device__ static Factor ones() {
    const uint32_t pair = convert<Stored>(1.0F).bits * 0x10001U;
    return {{{pair, pair}, {pair, pair}}};
  }
};

// The factors along 16 of a panel's rows, or down 16 of its columns, one after another.
template <bool kDown>
class Strip {
 public:
  __device__ Strip(const Panel& panel, int first)
      : address_(panel.address((kDown ? 0 : first) + threadIdx.x % kTile,
                               (kDown ? first : 0) + threadIdx.x % kWarp / kTile * kPerVector)),
        step_(kTile * sizeof(Bits) * (kDown ? panel.pitch() : 1)) {}

  __device__ Factor next() {
    return Factor::load<kDown>(std::exchange(address_, address_ + step_));
  }

 private:
  uint32_t address_, step_;
};
using Rows = Strip<false>;
using Columns = Strip<true>;

// A warp's fp32 sums. Each lane has four in each half of the columns.
template <class Stored>
struct Sums {
  float at[2][4] = {};

  __device__ static int row(int lane, int i) { return lane / 4 + i / 2 * 8; }
  __device__ static int column(int half, int lane, int i) {
    return half * 8 + lane % 4 * 2 + i % 2;
  }

  template <class Left, class Right>
  __device__ static Sums of(Left left, Right right, int depth) {
    Sums sums;
    Factor a = left.next(), b = right.next();
#pragma unroll 1
    for (int done = kTile; done < depth; done += kTile)
      sums.add_product(std::exchange(a, left.next()), std::exchange(b, right.next()));
    sums.add_product(a, b);
    return sums;
  }

  __device__ void add_product(const Factor& left, const Factor& right) {
#define SW_MMA(type)                                                               \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
      : "+f"(at[half][0]), "+f"(at[half][1]), "+f"(at[half][2]), "+f"(at[half][3]) \
      : "r"(left.quarter[0][0]), "r"(left.quarter[1][0]), "r"(left.quarter[0][1]), \
        "r"(left.quarter[1][1]), "r"(right.quarter[half][0]), "r"(right.quarter[half][1]))
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if constexpr (std::is_same_v<Stored, BFloat16>) {  // NOLINT(bugprone-branch-clone)
        SW_MMA("bf16");
      } else {
        SW_MMA("f16");
      }
    }
#undef SW_MMA
  }

  // body(row, column, first, second), for this lane's pairs of neighbours.
  template <class Body>
  __device__ void for_each_pair(const Body& body) const {
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 4; i += 2)
        body(row(lane, i), column(half, lane, i), at[half][i], at[half][i + 1]);
    }
  }
};

}  // namespace stepwell::dense
