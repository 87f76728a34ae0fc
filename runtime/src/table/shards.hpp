#pragma once

#include <stepwell/table.hpp>

#include "table/memory_file.hpp"

namespace stepwell::detail {

// A unified table's memory. Fill it in with the `add` functions, and then seal it.
class Shards : public sw_table, public std::enable_shared_from_this<Shards> {
 public:
  Shards(std::shared_ptr<Backend> backend, DType dtype, Shape row_shape);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;
  ~Shards();

  static std::shared_ptr<Shards> owner_of(const Tensor& table);
  static std::shared_ptr<Shards> open(std::shared_ptr<Backend> backend, const std::string& handle);

  Tensor add_new(const ShardPlan& plan);
  void add_borrowed(const Tensor& shard);
  void add_groups(const std::vector<sw_row_group>& row_groups, int64_t hot);
  Tensor seal();

  Device device() const { return backend_->device; }
  const std::vector<Tensor>& views() const { return views_; }
  std::string share();

 private:
  // One allocation. It is unpinned, then unmapped or freed, then closed.
  struct Block {
    std::unique_ptr<MemoryFile> file;  // Host memory has one.
    Owned memory, pin;
  };

  Tensor view(void* data, int64_t rows, Memory memory) const;
  Memory host_memory() const { return device().is_cuda() ? Memory::pinned : Memory::host; }
  Block allocate(Device place, size_t bytes) const;
  Block map(std::unique_ptr<MemoryFile> file) const;
  Tensor add_block(Block block, int64_t rows);

  std::shared_ptr<Backend> backend_;
  DType dtype_;
  Shape row_shape_;
  std::string label_;  // Of its memory files. It is random, so no other table has it.
  // It describes the table, and each importer holds a shared lock on it until its blocks are gone.
  std::shared_ptr<MemoryFile> lease_;
  std::string handle_;
  bool is_imported_ = false, is_borrowed_ = false;
  std::vector<Block> blocks_;  // One for each shard, then one for any row groups.
  std::vector<Tensor> views_;
  std::vector<const sw_tensor*> abi_views_;
};

}  // namespace stepwell::detail
