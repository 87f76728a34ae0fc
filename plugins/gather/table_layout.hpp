// Where a table's rows are, on either device. An ordinary tensor is one shard.
#pragma once

#include <bit>
#include <stepwell/plugin/context.hpp>

namespace stepwell::gather {

inline std::vector<Tensor> shards_of(const Tensor& table) {
  if (table.memory() != Memory::spread) return {table};
  std::vector<Tensor> shards;
  for (const sw_tensor* shard :
       std::span(table.abi().table->shards, table.abi().table->shard_count))
    shards.emplace_back(*shard);
  return shards;
}

inline bool is_on_host(const Tensor& shard) {
  return shard.memory() == Memory::host || shard.memory() == Memory::pinned;
}

// A row's position is its place among the rows of all shards, taken one after another.
class TableLayout {
 public:
  struct Shard {
    const char* data;
    int64_t first, stride;  // A position, and bytes.
    bool on_host;

    SW_INLINE const char* row(int64_t position) const { return data + (position - first) * stride; }
  };

  TableLayout(const kit::Context& context, const Tensor& table) {
    std::vector<Shard> shards;
    for (const Tensor& shard : shards_of(table)) {
      if (shard.size(0) == 0) continue;
      last_ = {shard.data<char>(), rows_, shard.stride(0) * width_of(shard.dtype()),
               is_on_host(shard)};
      shards.push_back(last_);
      rows_ += shard.size(0);
    }
    if (table.memory() != Memory::spread) return;
    shards_ = context.upload(shards);
    shard_count_ = static_cast<int32_t>(shards.size());
    groups_ = table.abi().table->groups;
    hot_rows_ = table.abi().table->hot_rows;
  }

  SW_INLINE int64_t rows() const { return rows_; }

  SW_INLINE int64_t position(int64_t row) const {
    if (groups_ == nullptr) return row;
    const sw_row_group group = groups_[row >> 6];
    const uint64_t bit = uint64_t{1} << (row & 63);
    const int64_t hot_before = group.hot_before + count_bits(group.hot & (bit - 1));
    return (group.hot & bit) != 0 ? hot_before : hot_rows_ + row - hot_before;
  }

  SW_INLINE Shard shard(int64_t position) const {
    if (position >= last_.first) return last_;
    int32_t low = 0;
    for (int32_t high = shard_count_ - 1; high - low > 1;) {
      const int32_t middle = (low + high) / 2;
      (shards_[middle].first <= position ? low : high) = middle;
    }
    return shards_[low];
  }

 private:
  SW_INLINE static int count_bits(uint64_t bits) {
#ifdef __CUDA_ARCH__
    return __popcll(bits);
#else
    return std::popcount(bits);
#endif
  }

  Shard last_{};
  const Shard* shards_ = nullptr;
  int32_t shard_count_ = 0;
  const sw_row_group* groups_ = nullptr;
  int64_t rows_ = 0, hot_rows_ = 0;
};

}  // namespace stepwell::gather
