// A unified table: rows on this GPU, on its peers and in host memory, behind one row index.
#pragma once

#include <memory>
#include <optional>
#include <stepwell/tensor.hpp>

namespace stepwell {

namespace detail {
class Shards;
}

struct ShardPlan {
  int64_t rows;
  Device device;  // A GPU; or the CPU, which means host memory.
};

// Which rows go to the GPU. With neither `counts` nor `offsets`, the first rows do.
struct Placement {
  std::optional<Tensor> counts = {};      // On the host: how often each row is wanted,
  std::optional<Tensor> offsets = {};     // or a graph's CSR offsets, to go by degree.
  std::optional<int64_t> gpu_bytes = {};  // For each GPU. By default, tables.gpu_memory.
};

// It is a Tensor, so it has a shape and strides, and `add_table` and `gather_rows` take it. They
// keep its memory alive, as does each copy of the Table.
class SW_API Table : public Tensor {
 public:
  Table() = default;

  std::vector<Tensor> shards() const;

  // Text that lets another process of this user and machine open the same memory. When the table
  // is destroyed here, each shard is freed once every such process has closed it or died.
  std::string share() const;

 private:
  friend class Runtime;
  explicit Table(std::shared_ptr<detail::Shards> shards);
  std::shared_ptr<detail::Shards> shards_;
};

}  // namespace stepwell
