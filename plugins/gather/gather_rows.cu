#include <numeric>
#include <stepwell/plugin/cuda.cuh>

#include "gather_rows.hpp"

namespace stepwell::gather {
namespace {

constexpr int kThreads = 256;
constexpr int kUnitsPerThread = 4;

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T at[kCount];
};

// Sizes and strides count units: the pieces of a row that a thread moves with one load and store.
struct Rows {
  const void* table;
  void* output;
  Indices indices;
  int64_t table_rows, table_stride, output_stride;
  uint64_t width, total;
  Reporter reporter;
  int32_t out_of_range;
};

struct Copy {
  template <class Unit>
  __device__ Unit operator()(const Unit& unit) const {
    return unit;
  }
};

template <class To>
struct Scale {
  float scale;

  template <class From, int kCount>
  __device__ Vector<To, kCount> operator()(const Vector<From, kCount>& unit) const {
    Vector<To, kCount> result;
#pragma unroll
    for (int i = 0; i < kCount; ++i) result.at[i] = scaled<To>(unit.at[i], scale);
    return result;
  }
};

__device__ __noinline__ void report_index(Reporter reporter, int32_t text, int64_t index,
                                          int64_t at) {
  reporter.report(message(SW_RECORD_FAULT, text, index, at));
}

// Bound by memory. Threads are laid over the output as one flat array, so short rows waste no
// lanes and long ones spread over many blocks; each thread has several loads in flight.
template <class Unit, class Move>
__global__ void __launch_bounds__(kThreads) gather_kernel(Rows rows, Move move) {
  const uint64_t first = uint64_t{blockIdx.x} * kThreads * kUnitsPerThread + threadIdx.x;
  uint64_t positions[kUnitsPerThread], columns[kUnitsPerThread];
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) {
    const uint64_t unit = min(first + k * kThreads, rows.total - 1);
    positions[k] = unit / rows.width;
    columns[k] = unit - positions[k] * rows.width;
  }
  await_previous_kernel();

  int64_t indices[kUnitsPerThread];
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) indices[k] = rows.indices[positions[k]];
  if (rows.reporter.step->halted) return;

  Unit units[kUnitsPerThread] = {};
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) {
    if (!is_within(indices[k], rows.table_rows)) continue;
    units[k] = static_cast<const Unit*>(rows.table)[indices[k] * rows.table_stride + columns[k]];
  }
  auto* output = static_cast<decltype(move(Unit{}))*>(rows.output);
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) {
    if (first + k * kThreads >= rows.total) break;
    output[positions[k] * rows.output_stride + columns[k]] = move(units[k]);
  }
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) {
    if (is_within(indices[k], rows.table_rows) || columns[k] != 0) continue;
    report_index(rows.reporter, rows.out_of_range, indices[k], positions[k]);
  }
}

// The largest power of two, up to `most`, whose multiple every row's address and length is.
int64_t row_alignment(const Tensor& tensor, int64_t most) {
  const int64_t width = width_of(tensor.dtype());
  const auto address = reinterpret_cast<int64_t>(tensor.data());
  return std::gcd(most, address | tensor.stride(0) * width | tensor.count(1) * width);
}

template <class Unit, class Move>
Task launch(const Gather& gather, Move move) {
  const auto in_units = [](int64_t elements, const Tensor& tensor, int64_t unit) {
    return elements * width_of(tensor.dtype()) / unit;
  };
  const uint64_t width = in_units(gather.table.count(1), gather.table, sizeof(Unit));
  const Rows rows{
      gather.table.data(),
      gather.output.data(),
      gather.indices,
      gather.table.size(0),
      in_units(gather.table.stride(0), gather.table, sizeof(Unit)),
      in_units(gather.output.stride(0), gather.output, sizeof(std::invoke_result_t<Move, Unit>)),
      width,
      width * gather.output.size(0),
      gather.reporter,
      gather.out_of_range};
  return launcher(gather_kernel<Unit, Move>, ceil_div(rows.total, kThreads * kUnitsPerThread),
                  kThreads, rows, move);
}

}  // namespace

Task plan_on_cuda(const Gather& gather) {
  if (gather.converts()) {
    return visit_conversion(gather, [&]<class From, class To>(From, To) {
      constexpr int kCount = 4;
      const bool aligned =
          row_alignment(gather.table, kCount * sizeof(From)) == kCount * sizeof(From) &&
          row_alignment(gather.output, kCount * sizeof(To)) == kCount * sizeof(To);
      return aligned ? launch<Vector<From, kCount>>(gather, Scale<To>{gather.scale})
                     : launch<Vector<From, 1>>(gather, Scale<To>{gather.scale});
    });
  }
  switch (row_alignment(gather.output, row_alignment(gather.table, sizeof(uint4)))) {
    case 16: return launch<uint4>(gather, Copy{});
    case 8: return launch<uint2>(gather, Copy{});
    case 4: return launch<uint32_t>(gather, Copy{});
    case 2: return launch<uint16_t>(gather, Copy{});
    default: return launch<uint8_t>(gather, Copy{});
  }
}

}  // namespace stepwell::gather
