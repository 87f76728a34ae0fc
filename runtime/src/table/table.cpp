// The embedding interface's tables.
#include "session.hpp"
#include "table/placement.hpp"

namespace stepwell {

using detail::DeviceScope;
using detail::Shards;

Table::Table(std::shared_ptr<Shards> shards) : Tensor(shards->seal()), shards_(std::move(shards)) {}

std::vector<Tensor> Table::shards() const {
  return shards_ ? shards_->views() : std::vector<Tensor>();
}

std::string Table::share() const {
  require(shards_ != nullptr, "this table was not made");
  return shards_->share();
}

Table Runtime::make_table(const Tensor& host_rows, const Placement& placement) {
  const DeviceScope scope(*session_->backend, "make_table");
  return Table(place_rows(*session_, host_rows, placement));
}

Table Runtime::join_shards(const std::vector<Tensor>& shards) {
  const DeviceScope scope(*session_->backend, "join_shards");
  require(!shards.empty() && shards[0].rank() > 0, "join_shards needs a first shard with rows");
  const Shape shape = shards[0].shape();
  auto table = std::make_shared<Shards>(session_->backend, shards[0].dtype(),
                                        Shape(shape.begin() + 1, shape.end()));
  for (const Tensor& shard : shards) table->add_borrowed(shard);
  return Table(table);
}

Table Runtime::allocate_table(DType dtype, const Shape& row_shape,
                              const std::vector<ShardPlan>& shards) {
  const DeviceScope scope(*session_->backend, "allocate_table");
  auto table = std::make_shared<Shards>(session_->backend, dtype, row_shape);
  for (const ShardPlan& plan : shards) table->add_new(plan);
  return Table(table);
}

Table Runtime::open_table(const std::string& handle) {
  const DeviceScope scope(*session_->backend, "open_table");
  return Table(Shards::open(session_->backend, handle));
}

}  // namespace stepwell
