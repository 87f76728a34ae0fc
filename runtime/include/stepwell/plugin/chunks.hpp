// The work table that spreads any list of tensors evenly over a device, in one launch.
#pragma once

#include <numeric>
#include <stepwell/plugin/context.hpp>

namespace stepwell::kit {

// A run of one item's elements: the work of one block, or of one call on a CPU thread.
struct Chunk {
  int64_t begin;
  int32_t count;
  int32_t item;
  int32_t first_sibling, siblings;  // The item's chunks, this one included, lie together.
};

struct ChunkItem {
  int32_t item;
  std::vector<sw_slice> slices;
};

inline ChunkItem chunk_item(int32_t item, const sw_parameter* parameter) {
  return {item, {parameter->slices, parameter->slices + parameter->slice_count}};
}

// On the GPU, chunks are `smallest` until each multiprocessor has `plenty`, and then double up to
// `usual`. They go past that only to keep the table short.
struct ChunkSizes {
  int64_t smallest, usual, plenty = 16;
};

// Work that only waits for memory likes short chunks, which even out the end of a launch. With
// more arithmetic or fewer resident blocks, each block's start and finish count for more.
inline constexpr ChunkSizes kLightChunks{1024, 8192};
inline constexpr ChunkSizes kHeavyChunks{2048, 32768};

inline int64_t chunk_size(const Context& context, int64_t total, ChunkSizes sizes) {
  constexpr int64_t kCpuChunk = 1 << 15;
  constexpr int64_t kLongTable = 1 << 16;
  if (!context.on_cuda()) return kCpuChunk;
  const int64_t plenty = sizes.plenty * context.multiprocessors();
  int64_t size = sizes.smallest;
  while (total / size > (size < sizes.usual ? plenty : kLongTable)) size *= 2;
  return size;
}

inline std::vector<Chunk> make_chunks(const Context& context, const std::vector<ChunkItem>& items,
                                      ChunkSizes sizes) {
  int64_t total = 0;
  for (const ChunkItem& item : items) {
    for (const sw_slice& slice : item.slices) total += slice.end - slice.begin;
  }
  const int64_t size = chunk_size(context, total, sizes);
  std::vector<Chunk> chunks;
  for (const ChunkItem& item : items) {
    const auto first = static_cast<int32_t>(chunks.size());
    for (const sw_slice& slice : item.slices) {
      for (int64_t begin = slice.begin; begin < slice.end; begin += size) {
        const auto count = static_cast<int32_t>(lesser(size, slice.end - begin));
        chunks.push_back({begin, count, item.item, first, 0});
      }
    }
    const auto siblings = static_cast<int32_t>(chunks.size()) - first;
    for (int32_t i = 0; i < siblings; ++i) chunks[first + i].siblings = siblings;
  }
  return chunks;
}

// The same chunks from the last to the first.
inline std::vector<Chunk> reversed(std::vector<Chunk> chunks) {
  std::reverse(chunks.begin(), chunks.end());
  for (Chunk& chunk : chunks) {
    chunk.first_sibling =
        static_cast<int32_t>(chunks.size()) - chunk.first_sibling - chunk.siblings;
  }
  return chunks;
}

// Chunks in device memory, with room for one partial result each. Partials are added with `+` in
// a fixed order, starting from Partial{}.
template <class Partial>
struct ChunkTable {
  const Chunk* chunks = nullptr;
  Partial* partials = nullptr;
  int32_t count;
  int64_t total = 0, size = 0;

  ChunkTable(const Context& context, const std::vector<Chunk>& list)
      : chunks(context.upload(list)),
        partials(context.allocate<Partial>(2 * list.size())),
        count(static_cast<int32_t>(list.size())) {}

  // One item needs no list. The caller points `partials` at room() zeroed ones.
  ChunkTable(int64_t total, int64_t size)
      : count(static_cast<int32_t>(greater<int64_t>(ceil_div(total, size), 1))),
        total(total),
        size(size) {}

  size_t room() const { return 2 * static_cast<size_t>(count); }
  SW_INLINE void* mail() const { return partials + count; }

  SW_INLINE Chunk operator[](int64_t index) const {
    if (chunks != nullptr) return chunks[index];
    return {index * size, static_cast<int32_t>(lesser(size, total - index * size)), 0, 0, count};
  }

  // On the CPU: runs `each(chunk)` in parallel, then `finish(item, total)` for every item.
  template <class Each, class Finish>
  void reduce_on_cpu(const Context& context, const Each& each, const Finish& finish) const {
    context.parallel_for(count, [&](int64_t index) { partials[index] = each((*this)[index]); });
    for (int32_t first = 0; first < count; first += (*this)[first].siblings) {
      const Chunk chunk = (*this)[first];
      finish(chunk.item,
             std::accumulate(partials + first, partials + first + chunk.siblings, Partial{}));
    }
  }
};

}  // namespace stepwell::kit
