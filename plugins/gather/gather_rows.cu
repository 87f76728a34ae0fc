#include <numeric>
#include <stepwell/plugin/packet.cuh>

#include "routes.cuh"

namespace stepwell::gather {
namespace {

constexpr int kThreads = 256;
constexpr int kMostRows = 512;  // In a tile.
constexpr int64_t kLeastTileUnits = 2 * kThreads;
constexpr int kLineBytes = 128;
// These fill the bus, and leave the rest of the chip to whatever runs beside them.
constexpr int kHostBlocks = 64;
constexpr int kWidestShortRow = 4;  // In units.
constexpr int kShortRowUnits = 4;   // For each thread.

template <class Unit>
constexpr int kUnitsPerThread = lesser<int>(64 / sizeof(Unit), 16);

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T at[kCount];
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

// A tile is several whole rows, or one segment of a long one. Widths count units: the pieces of a
// row that a thread moves with one load and one store.
struct Tiles {
  int64_t rows, row_width, count;
  uint32_t segments, width, height;
  uint32_t reciprocal;  // Of twice the width, in units of 2^-32.
  uint32_t line_mask;   // If it is set, threads line up with the source's cache lines.

  __device__ uint32_t row_of(uint32_t unit) const { return __umulhi(2 * unit, reciprocal); }
};

// Bound by memory. One thread a row finds its two addresses; then the threads lie over the tile as
// one flat array, so short rows waste no lanes, and each has 64 bytes in flight.
template <class Unit, class Move>
__global__ void __launch_bounds__(kThreads)
    gather_kernel(const __grid_constant__ Routes find, Tiles tiles, Move move) {
  constexpr int kUnits = kUnitsPerThread<Unit>;
  constexpr int kRound = kUnits > 4 ? 2 : kUnits;  // A small tile stops after any round of units.
  using Moved = decltype(move(Unit{}));
  __shared__ Route routes[kMostRows];
  await_previous_kernel();
  if (find.lookup.reporter.step->halted) return;

  for (int64_t tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
    const int64_t group = tiles.segments == 1 ? tile : tile / tiles.segments;
    const int64_t first_row = group * tiles.height;
    const int64_t first_column = (tile - group * tiles.segments) * tiles.width;
    const auto height = static_cast<uint32_t>(min(int64_t{tiles.height}, tiles.rows - first_row));
    for (uint32_t row = threadIdx.x; row < height; row += kThreads) {
      Route route = find(first_row + row);
      if (route.from != nullptr) route.from += first_column * sizeof(Unit);
      if (route.to != nullptr) route.to += first_column * sizeof(Moved);
      routes[row] = route;
    }
    __syncthreads();

    const int least = first_column == 0 ? 0 : INT32_MIN;
    const auto end = static_cast<int>(min(tiles.row_width - first_column, int64_t{INT32_MAX}));
    const auto for_each_unit = [&](const auto& body) {
#pragma unroll
      for (int k = 0; k < kUnits; ++k) {
        if (k % kRound == 0 && k * kThreads >= height * tiles.width) break;
        const uint32_t at = k * kThreads + threadIdx.x, row = tiles.row_of(at);
        const Route route = routes[min(row, height - 1)];
        const auto address = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(route.from));
        const int column = at - row * tiles.width - (address / sizeof(Unit) & tiles.line_mask);
        if (row < height && column >= least && column < end) body(k, route, column);
      }
    };
    Unit units[kUnits] = {};
    for_each_unit([&](int k, const Route& route, int column) {
      if (route.from != nullptr)
        units[k] = reinterpret_cast<const Unit*>(global(route.from))[column];
    });
    for_each_unit([&](int k, const Route& route, int column) {
      if (route.to != nullptr) reinterpret_cast<Moved*>(global(route.to))[column] = move(units[k]);
    });
    __syncthreads();
  }
}

// For rows of a few units, all on the GPU. Bound by its two trips to memory, for the index and for
// the row. Each unit finds its own addresses, so no barrier comes between them.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    short_rows_kernel(const __grid_constant__ Lookup lookup, Tiles tiles) {
  const int64_t first_row = int64_t{blockIdx.x} * tiles.height;
  const auto height = static_cast<uint32_t>(min(int64_t{tiles.height}, tiles.rows - first_row));
  const auto for_each_unit = [&](const auto& body) {
#pragma unroll
    for (int k = 0; k < kShortRowUnits; ++k) {
      const uint32_t at = k * kThreads + threadIdx.x, row = tiles.row_of(at);
      if (row < height) body(k, first_row + row, at - row * tiles.width);
    }
  };
  await_previous_kernel();
  int64_t indices[kShortRowUnits];
  for_each_unit([&](int k, int64_t row, uint32_t) { indices[k] = lookup.indices[row]; });
  if (lookup.reporter.step->halted) return;
  Unit units[kShortRowUnits] = {};
  for_each_unit([&](int k, int64_t row, uint32_t column) {
    const int64_t position = lookup.position(row, indices[k]);
    if (position < 0) return;
    const char* from = lookup.table.shard(position).row(position);
    units[k] = reinterpret_cast<const Unit*>(global(from))[column];
  });
  for_each_unit([&](int k, int64_t row, uint32_t column) {
    reinterpret_cast<Unit*>(global(lookup.output_row(row)))[column] = units[k];
  });
}

template <class Unit, class Move>
Task launch(const Context& context, const Routes& routes, int64_t rows, int64_t row_bytes,
            Move move) {
  constexpr int64_t kTileUnits = kThreads * kUnitsPerThread<Unit>;
  // A line that two warps share would be asked for twice.
  const bool from_host = routes.pass == Routes::Pass::host_rows;
  const int64_t line = from_host ? kLineBytes / sizeof(Unit) : 1;
  const int64_t row_width = row_bytes / sizeof(Unit);
  const int64_t lines = ceil_div(row_width + line - 1, line);
  // A few long rows are cut finer, to spread them over the chip.
  const int64_t share = ceil_div(rows * lines * line, context.multiprocessors());
  const int64_t segments = ceil_div(lines * line, std::clamp(share, kLeastTileUnits, kTileUnits));
  const int64_t width = ceil_div(lines, segments) * line;
  const bool is_short = std::is_same_v<Move, Copy> && routes.requests.positions == nullptr &&
                        width <= kWidestShortRow;
  const int64_t height = lesser(ceil_div(rows, context.multiprocessors()),
                                is_short ? kThreads * kShortRowUnits / width
                                         : lesser<int64_t>(kTileUnits / width, kMostRows));
  const Tiles tiles{rows,
                    row_width,
                    ceil_div(rows, height) * segments,
                    static_cast<uint32_t>(segments),
                    static_cast<uint32_t>(width),
                    static_cast<uint32_t>(height),
                    static_cast<uint32_t>((int64_t{1} << 31) / width + 1),
                    static_cast<uint32_t>(line - 1)};
  if constexpr (std::is_same_v<Move, Copy>) {
    if (is_short)
      return launcher(short_rows_kernel<Unit>, tiles.count, kThreads, routes.lookup, tiles);
  }
  return launcher(gather_kernel<Unit, Move>,
                  lesser<int64_t>(tiles.count, from_host ? kHostBlocks : INT32_MAX), kThreads,
                  routes, tiles, move);
}

// The largest power of two, up to `most`, whose multiple every row's address and length is.
int64_t row_alignment(const Tensor& table, int64_t most) {
  for (const Tensor& shard : shards_of(table)) {
    const int64_t width = width_of(shard.dtype());
    const auto address = reinterpret_cast<int64_t>(shard.data());
    most = std::gcd(most, address | shard.stride(0) * width | shard.count(1) * width);
  }
  return most;
}

// One pass, with the widest units that `source` and the output allow.
Task plan_pass(const Context& context, const Routes& routes, const Tensor& source,
               const Tensor& output, float scale) {
  const auto with = [&]<class Unit>(Unit, auto move) {
    return launch<Unit>(context, routes, output.size(0), source.count(1) * width_of(source.dtype()),
                        move);
  };
  if (converts(source, output, scale)) {
    return visit_conversion(source, output, [&]<class From, class To>(From, To) {
      constexpr int kWidest = kVectorBytes / greater(sizeof(From), sizeof(To));
      const int64_t count = lesser(row_alignment(source, kVectorBytes) / sizeof(From),
                                   row_alignment(output, kVectorBytes) / sizeof(To));
      return count >= kWidest ? with(Vector<From, kWidest>{}, Scale<To>{scale})
             : count >= 4     ? with(Vector<From, 4>{}, Scale<To>{scale})
                              : with(Vector<From, 1>{}, Scale<To>{scale});
    });
  }
  switch (row_alignment(output, row_alignment(source, kVectorBytes))) {
    case 16: return with(uint4{}, Copy{});
    case 8: return with(uint2{}, Copy{});
    case 4: return with(uint32_t{}, Copy{});
    case 2: return with(uint16_t{}, Copy{});
    default: return with(uint8_t{}, Copy{});
  }
}

}  // namespace

Task plan_on_cuda(const Context& context, const Gather& gather) {
  const auto& [table, output, scale, lookup] = gather;
  const int64_t count = output.size(0);
  if (output.count() == 0) return in_turn({});
  const auto shards = shards_of(table);
  if (std::none_of(shards.begin(), shards.end(),
                   [](const Tensor& shard) { return is_on_host(shard) && shard.size(0) > 0; })) {
    return plan_pass(context, {lookup, Routes::Pass::gpu_rows, {}}, table, output, scale);
  }

  require(count <= INT32_MAX, "a gather from host memory takes fewer than 2^31 indices");
  const auto allocate = [&] {
    return Requests{context.allocate<uint64_t>(count), context.allocate<uint32_t>(count)};
  };
  const Routes first{lookup, Routes::Pass::gpu_rows, allocate()};
  const Requests sorted = allocate();
  return in_turn(
      {plan_pass(context, first, table, output, scale),
       plan_sort(context, first.requests, sorted, count, first.not_on_host()),
       plan_pass(context, {lookup, Routes::Pass::host_rows, sorted}, table, output, scale),
       plan_pass(context, {lookup, Routes::Pass::repeats, sorted}, output, output, 1)});
}

}  // namespace stepwell::gather
