#include "table/shards.hpp"

#include <random>

namespace stepwell::detail {

Shards::Shards(std::shared_ptr<Backend> backend, DType dtype, Shape row_shape)
    : sw_table{sizeof(sw_table), nullptr, 0, nullptr, 0},
      backend_(std::move(backend)),
      dtype_(dtype),
      row_shape_(std::move(row_shape)) {
  std::random_device random;
  label_ = concat("stepwell-table-", std::hex, random(), random());
}

std::shared_ptr<Shards> Shards::owner_of(const Tensor& table) {
  return static_cast<Shards*>(const_cast<sw_table*>(table.abi().table))->shared_from_this();
}

Tensor Shards::view(void* data, int64_t rows, Memory memory) const {
  Shape shape = row_shape_;
  shape.insert(shape.begin(), rows);
  return {data, dtype_, shape, memory};
}

Shards::Block Shards::allocate(Device place, size_t bytes) const {
  if (place.is_cuda()) return {nullptr, backend_->allocate_exportable(place.ordinal, bytes), {}};
  return map(std::make_unique<MemoryFile>(label_, bytes));
}

Shards::Block Shards::map(std::unique_ptr<MemoryFile> file) const {
  const Owned memory = file->map();
  const Owned pin = backend_->pin(memory.get(), file->size(), concat("shard ", views_.size() + 1));
  return {std::move(file), memory, pin};
}

Tensor Shards::add_block(Block block, int64_t rows) {
  void* data = block.memory.get();
  const Memory memory = block.file ? host_memory() : backend_->reach(data, "a shard");
  blocks_.push_back(std::move(block));
  return views_.emplace_back(view(data, rows, memory));
}

Tensor Shards::add_new(const ShardPlan& plan) {
  return add_block(allocate(plan.device, view(nullptr, plan.rows, Memory::host).bytes()),
                   plan.rows);
}

void Shards::add_borrowed(const Tensor& shard) {
  const std::string name = concat("shard ", views_.size() + 1);
  const Tensor expected = view(nullptr, shard.rank() > 0 ? shard.size(0) : 0, Memory::host);
  require(shard.dtype() == dtype_ && shard.shape() == expected.shape(), name, " is ", shard,
          ", but the dtype and the rows of shard 1 make it ", expected);
  require(shard.memory() != Memory::spread && shard.is_contiguous(1) && shard.stride(0) >= 0,
          "the rows of ", name, " must each be contiguous, and lie in order in one memory");
  require(shard.data() != nullptr || shard.count() == 0, name, " has a null address");
  is_borrowed_ = true;
  Block block;
  if (shard.abi().table != nullptr) block.memory = owner_of(shard);
  Memory memory = host_memory();
  if (shard.count() == 0) {
    // There is nothing to reach.
  } else if (shard.memory() == Memory::host || shard.memory() == Memory::pinned) {
    const int64_t span = (shard.size(0) - 1) * shard.stride(0) + shard.count(1);
    block.pin = backend_->pin(shard.data(), span * width_of(dtype_), name);
  } else {
    memory = backend_->reach(shard.data(), name);
  }
  blocks_.push_back(std::move(block));
  views_.emplace_back(shard.data(), dtype_, shard.shape(), memory, shard.strides());
}

void Shards::add_groups(const std::vector<sw_row_group>& row_groups, int64_t hot) {
  const size_t bytes = row_groups.size() * sizeof(sw_row_group);
  void* data = blocks_.emplace_back(allocate(device(), bytes)).memory.get();
  backend_->copy_now(data, row_groups.data(), bytes);
  groups = static_cast<const sw_row_group*>(data);
  hot_rows = hot;
}

Tensor Shards::seal() {
  require(!views_.empty(), "a table needs at least one shard");
  int64_t rows = 0;
  for (const Tensor& shard : views_) {
    abi_views_.push_back(&shard.abi());
    rows += shard.size(0);
  }
  shards = abi_views_.data();
  shard_count = static_cast<int32_t>(abi_views_.size());
  sw_tensor whole = (shard_count == 1 ? views_[0] : view(nullptr, rows, Memory::spread)).abi();
  whole.table = this;
  return Tensor(whole);
}

}  // namespace stepwell::detail
