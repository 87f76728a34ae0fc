// The four shapes of a reduction. All are bound by memory: each thread keeps 64 bytes of loads in
// flight, and neighbouring threads read neighbouring memory.
#pragma once

#include <stepwell/plugin/packet.cuh>

#include "reduction.hpp"

namespace stepwell::numerics {

inline constexpr int kReduceThreads = 256;
inline constexpr int kReduceLoads = 4;
inline constexpr int kTileBytes = kReduceThreads * kReduceLoads * kVectorBytes;

template <class Stored>
struct VectorsOf {
  static constexpr int kSize = kVectorBytes / sizeof(Stored);
  using Vector = Words<kSize, sizeof(Stored)>;

  __device__ static Vector load(const Stored* from, int count) {
    return GpuPacket<kSize>{0, count}.template load<sizeof(Stored)>(from, sizeof(Stored));
  }
};

// Calls use(load(i)) for i = first, first + stride, ... below `end`, with the loads batched. The
// last batch repeats its first load for those that it lacks, so that none is behind a branch.
template <class Load, class Use>
__device__ void pipelined(int64_t first, int64_t end, int64_t stride, const Load& load,
                          const Use& use) {
  decltype(load(0)) loaded[kReduceLoads];
#pragma unroll 1
  for (; first + (kReduceLoads - 1) * stride < end; first += kReduceLoads * stride) {
#pragma unroll
    for (int i = 0; i < kReduceLoads; ++i) loaded[i] = load(first + i * stride);
#pragma unroll
    for (int i = 0; i < kReduceLoads; ++i) use(loaded[i]);  // NOLINT(modernize-loop-convert)
  }
  if (first >= end) return;
#pragma unroll
  for (int i = 0; i < kReduceLoads - 1; ++i)
    loaded[i] = load(first + i * stride < end ? first + i * stride : first);
#pragma unroll 1
  for (; first < end; first += stride) {
    use(loaded[0]);
#pragma unroll
    for (int i = 1; i < kReduceLoads - 1; ++i) loaded[i - 1] = loaded[i];
  }
}

// Merges each group of `lanes` neighbours, a power of two.
template <class Total, class Rule>
__device__ Total merge_lanes(Total total, int lanes, const Rule& rule) {
  const auto merge_in_warp = [&](int count) {
    for (int mask = 1; mask < count; mask *= 2) total = rule(total, shuffle_xor(total, mask));
    return total;
  };
  if (lanes <= kWarp) return merge_in_warp(lanes);
  __shared__ Total of_warp[kReduceThreads / kWarp];
  total = warp_merge(total, rule);
  if (WarpTeam::rank() == 0) of_warp[threadIdx.x / kWarp] = total;
  __syncthreads();
  total = of_warp[threadIdx.x / kWarp ^ (threadIdx.x & (lanes / kWarp - 1))];
  return merge_in_warp(lanes / kWarp);
}

// Where the innermost dimension is reduced. An output's team is `lanes` threads in each of `splits`
// blocks. 2^run_bits of them share a run of that dimension, and the rest take other runs.
struct Along {
  Reduction job;
  Axes runs;
  int64_t outputs, run_count, run_length, run_stride;
  int32_t lanes, splits, run_bits;
};

template <class Stored, class Rule>
__global__ void __launch_bounds__(kReduceThreads)
    along_kernel(const __grid_constant__ Along along, Rule rule) {
  using Vectors = VectorsOf<Stored>;
  const int lane = threadIdx.x & (along.lanes - 1), split = blockIdx.x % along.splits;
  const int64_t output = (int64_t{blockIdx.x / along.splits} * kReduceThreads + threadIdx.x) >>
                         (__ffs(along.lanes) - 1);
  const int member = split * along.lanes + lane, sharing = 1 << along.run_bits,
            place = member & (sharing - 1);
  const Axes::Offsets offsets = along.job.kept.locate(output);
  await_previous_kernel();

  auto total = rule.empty();
  const auto add = [&](Stored value) { total = rule.add(total, value); };
  const int64_t run_count = output < along.outputs ? along.run_count : 0;
  for (int64_t run = member >> along.run_bits; run < run_count;
       run += along.lanes * along.splits >> along.run_bits) {
    const Stored* values = global(static_cast<const Stored*>(along.job.input) + offsets.from +
                                  along.runs.locate(run).from);
    if (along.run_stride != 1) {
      pipelined(
          place, along.run_length, sharing, [&](int64_t i) { return values[i * along.run_stride]; },
          add);
      continue;
    }
    const int64_t head = min(along.run_length, int64_t{to_alignment(values)});
    const int64_t vectors = (along.run_length - head) / Vectors::kSize;
    const int loose = along.run_length - vectors * Vectors::kSize;
    const auto loose_at = [&](int i) {
      return values[i < head ? i : i + vectors * Vectors::kSize];
    };
    const Stored first_loose = place < loose ? loose_at(place) : Stored{};  // In flight meanwhile.
    pipelined(
        place, vectors, sharing,
        [&](int64_t i) {
          return load_full<Vectors::kSize, true>(values + head + i * Vectors::kSize);
        },
        [&](const Vectors::Vector& vector) {
#pragma unroll
          for (int i = 0; i < Vectors::kSize; ++i) add(vector.template get<Stored>(i));
        });
#pragma unroll 1
    for (int i = place; i < loose; i += sharing) add(i == place ? first_loose : loose_at(i));
  }
  total = merge_lanes(total, along.lanes, rule);
  if (lane == 0 && output < along.outputs)
    along.job.store(split * along.outputs + offsets.to, total);
}

// Short rows that lie end to end. A block copies a tile of them to shared memory, and then `lanes`
// threads take each row.
struct ShortRows {
  Reduction job;
  int64_t rows;
  int32_t length, rows_per_tile, lanes;
};

template <class Stored, class Rule>
__global__ void __launch_bounds__(kReduceThreads)
    short_rows_kernel(const __grid_constant__ ShortRows plan, Rule rule) {
  __shared__ uint4 tile[kTileBytes / kVectorBytes];
  const int64_t first_row = int64_t{blockIdx.x} * plan.rows_per_tile;
  const int rows = min(int64_t{plan.rows_per_tile}, plan.rows - first_row);
  const Stored* from = static_cast<const Stored*>(plan.job.input) + first_row * plan.length;
  await_previous_kernel();

  const int count = rows * plan.length;
  if (are_vector_aligned(from, from + count)) {
    uint4 loaded[kReduceLoads];
#pragma unroll
    for (int i = 0; i < kReduceLoads; ++i) {
      const int at = i * kReduceThreads + threadIdx.x;
      if (at * VectorsOf<Stored>::kSize < count)
        loaded[i] = reinterpret_cast<const uint4*>(global(from))[at];
    }
#pragma unroll
    for (int i = 0; i < kReduceLoads; ++i) tile[i * kReduceThreads + threadIdx.x] = loaded[i];
  } else {
#pragma unroll 8
    for (int at = threadIdx.x; at < count; at += kReduceThreads)
      reinterpret_cast<Stored*>(tile)[at] = global(from)[at];
  }
  __syncthreads();

  const int lane = threadIdx.x & (plan.lanes - 1), teams = kReduceThreads / plan.lanes,
            team = threadIdx.x / plan.lanes;
  // Each row starts at another column, or rows of even length would meet in the same banks.
  const int start = plan.length % 2 == 0 ? threadIdx.x % plan.length : lane;
  const int turns = ceil_div(plan.length - lane, plan.lanes);
  const int64_t to_stride = plan.job.kept.at[0].to;
  for (int base = 0; base < rows; base += teams) {
    const int row = base + team;
    const Stored* values = reinterpret_cast<const Stored*>(tile) + min(row, rows - 1) * plan.length;
    auto total = rule.empty();
#pragma unroll 4
    for (int turn = 0; turn < turns; ++turn) {
      const unsigned column = start + turn * plan.lanes;
      total = rule.add(total, values[min(column, column - plan.length)]);
    }
    total = merge_lanes(total, plan.lanes, rule);
    if (lane == 0 && row < rows) plan.job.store((first_row + row) * to_stride, total);
  }
}

// Down a matrix of few rows. Threads take whole columns, so nothing is merged, and a thread's
// columns lie a block apart, so loads and stores coalesce at any alignment.
struct WholeColumns {
  Reduction job;
  Axes::Axis rows, columns;
};

template <class Stored, class Rule>
__global__ void __launch_bounds__(kReduceThreads)
    whole_columns_kernel(const __grid_constant__ WholeColumns plan, Rule rule) {
  constexpr int kSize = VectorsOf<Stored>::kSize;
  const int64_t first = int64_t{blockIdx.x} * kSize * kReduceThreads + threadIdx.x;
  const int left = min(plan.columns.size - first, int64_t{kSize * kReduceThreads});
  const auto for_each_column = [&](const auto& body) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i * kReduceThreads < left) body(i, i * kReduceThreads);
    }
  };
  const Stored* from = global(static_cast<const Stored*>(plan.job.input) + first);
  await_previous_kernel();

  typename Rule::Total totals[kSize];
#pragma unroll
  for (auto& total : totals) total = rule.empty();
  pipelined(
      0, plan.rows.size, 1,
      [&](int64_t row) {
        std::array<Stored, kSize> values{};
        for_each_column([&](int i, int at) { values[i] = from[row * plan.rows.from + at]; });
        return values;
      },
      [&](const std::array<Stored, kSize>& values) {
#pragma unroll
        for (int i = 0; i < kSize; ++i) totals[i] = rule.add(totals[i], values[i]);
      });
  double results[kSize];
#pragma unroll
  for (int i = 0; i < kSize; ++i) results[i] = totals[i];
  plan.job.finish([&](const auto& change) {
#pragma unroll
    for (double& result : results) result = change(result);
  });
  visit_float(plan.job.output_dtype, [&]<class To>(To) {
    To* to = global(static_cast<To*>(plan.job.output) + first * plan.columns.to);
    for_each_column([&](int i, int at) { to[at * plan.columns.to] = convert<To>(results[i]); });
  });
}

// Where the innermost dimension is kept. A thread owns one vector of columns; a block has `lanes`
// of those side by side, and its other threads, like its other `splits`, take other rows.
struct Across {
  Reduction job;
  Axes planes;  // The other kept dimensions.
  int64_t outputs, columns, column_stride, vectors, owners, rows;
  int64_t last_row_columns;  // Fewer than `columns` if narrow rows were folded into wide ones.
  int32_t lanes, splits;
  bool aligned;
};

template <class Stored, class Rule>
__global__ void __launch_bounds__(kReduceThreads)
    across_kernel(const __grid_constant__ Across across, Rule rule) {
  using Vectors = VectorsOf<Stored>;
  using Total = Rule::Total;
  constexpr int kSize = Vectors::kSize;
  const int groups = gridDim.x / across.splits, split = blockIdx.x / groups,
            depth = kReduceThreads / across.lanes;
  const int layer = threadIdx.x / across.lanes;
  const uint64_t owner = int64_t{blockIdx.x % groups} * across.lanes + threadIdx.x % across.lanes;
  const uint64_t plane = owner / across.vectors;
  const int64_t column = (owner - plane * across.vectors) * kSize;
  const auto count_below = [&](int64_t end) -> int { return min(int64_t{kSize}, end - column); };
  const int count = owner < across.owners ? count_below(across.columns) : 0;
  const Axes::Offsets offsets = across.planes.locate(plane);
  const Stored* from = static_cast<const Stored*>(across.job.input) + offsets.from + column;
  await_previous_kernel();

  Total totals[kSize];
#pragma unroll
  for (Total& total : totals) total = rule.empty();
  // Totals past `count` gather zeros, and are never stored.
  const auto add = [&](const Vectors::Vector& vector, int valid = VectorsOf<Stored>::kSize) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i < valid) totals[i] = rule.add(totals[i], vector.template get<Stored>(i));
    }
  };
  const int64_t first = split * depth + layer, stride = across.splits * depth,
                last = across.rows - 1;
  const int64_t row_stride = across.job.reduced.at[0].from;
  // The last row of a folded input is short, and is left for the slow way.
  const int64_t end = across.last_row_columns < across.columns ? last : across.rows;
  const auto add_full = [&](auto aligned) {
    pipelined(
        first, end, stride,
        [&](int64_t i) { return load_full<kSize, aligned.value>(from + i * row_stride); }, add);
  };
  const auto load = [&](int64_t i, int valid) {
    return Vectors::load(from + across.job.reduced.locate(i).from, valid);
  };
  if (count == kSize && across.job.reduced.rank == 1) {
    across.aligned ? add_full(std::true_type{}) : add_full(std::false_type{});
  } else if (count > 0) {
#pragma unroll 1
    for (int64_t i = first; i < end; i += stride) add(load(i, count));
  }
  if (count > 0 && end == last && last >= first && (last - first) % stride == 0) {
    const int valid = count_below(across.last_row_columns);
    add(load(last, valid), valid);
  }

  // The columns are dealt out again, so that neighbouring threads store neighbouring outputs.
  __shared__ Total totals_of[kReduceThreads][kSize + 1];
  __shared__ int64_t output_of[kReduceThreads];
  __shared__ int count_of[kReduceThreads];
#pragma unroll
  for (int i = 0; i < kSize; ++i) totals_of[threadIdx.x][i] = totals[i];
  output_of[threadIdx.x] = split * across.outputs + offsets.to + column * across.column_stride;
  count_of[threadIdx.x] = count;
  __syncthreads();
  const int i = threadIdx.x % kSize;
#pragma unroll 1
  for (int lane = threadIdx.x / kSize; lane < across.lanes; lane += kReduceThreads / kSize) {
    if (i >= count_of[lane]) continue;
    Total total = totals_of[lane][i];
    for (int at = lane + across.lanes; at < kReduceThreads; at += across.lanes)
      total = rule(total, totals_of[at][i]);
    across.job.store(output_of[lane] + i * across.column_stride, total);
  }
}

}  // namespace stepwell::numerics
