#include "pipeline/tensor_table.hpp"

#include <ranges>
#include <utility>

#include "support/suggest.hpp"

namespace stepwell::detail {
namespace {

std::optional<sw_slice> part_to_hold(const sw_parameter& parameter, int32_t extent) {
  const std::span slices(parameter.slices, parameter.slice_count);
  const sw_slice hull =
      slices.empty() ? sw_slice{} : sw_slice{slices.front().begin, slices.back().end};
  if (extent == SW_PER_PARAMETER ||
      hull.end - hull.begin == Tensor(*parameter.weight->tensor).count())
    return std::nullopt;
  return extent == SW_PER_BLOCK ? sw_slice{hull.begin / SW_BLOCK, ceil_div(hull.end, SW_BLOCK)}
                                : hull;
}

}  // namespace

Tensor Named::held() const {
  if (!part) return tensor;
  return {memory.get(), tensor.dtype(), {part->end - part->begin}, tensor.memory()};
}

Named& TensorTable::add(const std::string& name, const Tensor& tensor, uint32_t roles,
                        const std::string& provider) {
  require(!name.empty() && !name.contains('\0'), "a tensor's name must be text");
  if (const Named* other = find(name)) {
    refuse("the tensor '", name, "' is provided twice: by ", other->provider, " and by ", provider);
  }
  const auto id = static_cast<int32_t>(named_.size());
  Named& named = named_.emplace_back(Named{{}, name, provider, tensor});
  named.abi = {sizeof(sw_named), named.name.c_str(), id, roles, &named.tensor.abi(), nullptr};
  by_name_[named.name] = &named;
  return named;
}

// Small tensors share slabs, as each allocation on a GPU takes microseconds and a wait.
Owned TensorTable::allocate_state(size_t bytes) {
  constexpr size_t kSlabBytes = 2 << 20;
  constexpr int64_t kAlignment = 256;
  const size_t padded = (static_cast<int64_t>(bytes) / kAlignment + 1) * kAlignment;
  if (padded > kSlabBytes / 8) return backend_.allocate(bytes);
  if (padded > slab_left_) {
    slab_ = backend_.allocate(kSlabBytes);
    slab_left_ = kSlabBytes;
  }
  slab_left_ -= padded;
  return {slab_, static_cast<char*>(slab_.get()) + slab_left_};
}

Named& TensorTable::provide(const sw_declaration& declaration, const std::string& provider) {
  const Named* weight = nullptr;
  Shape shape;
  Shape strides;
  std::optional<sw_slice> part;
  if (declaration.extent == SW_PLAIN) {
    shape.assign(declaration.shape, declaration.shape + declaration.rank);
  } else {
    weight = &named_.at(declaration.parameter->weight->id);
    if (declaration.extent == SW_PER_BLOCK) shape = {ceil_div(weight->tensor.count(), SW_BLOCK)};
    if (declaration.extent == SW_PER_ELEMENT) {
      shape = weight->tensor.shape();
      strides = weight->tensor.strides();
    }
    part = part_to_hold(*declaration.parameter, declaration.extent);
  }
  const auto view = [&](void* data) {
    return Tensor(data, DType{declaration.dtype}, shape, backend_.device, strides);
  };
  const size_t bytes = view(nullptr).bytes();
  const bool staged = (declaration.roles & SW_ROLE_STAGED) != 0;
  if (staged) part.reset();
  const int64_t width = width_of(DType{declaration.dtype});
  const Owned memory =
      staged ? nullptr : allocate_state(part ? (part->end - part->begin) * width : bytes);
  void* first_element = staged
                            ? state_.stage(bytes)
                            : static_cast<char*>(memory.get()) - (part ? part->begin * width : 0);
  Named& named = add(declaration.name, view(first_element), declaration.roles, provider);
  named.part = part;
  named.extent = declaration.extent;
  named.weight = weight;
  named.memory = memory;
  if (declaration.initial != nullptr) {
    named.initial.assign(static_cast<const char*>(declaration.initial), bytes);
    reset(named);
  }
  return named;
}

const Named& TensorTable::probe(const std::string& op, const std::string& name,
                                const Tensor& tensor) {
  const std::string full = op + ":" + name;
  const Named* known = find(full);
  if (known != nullptr && known->has(SW_ROLE_PROBE)) {
    named_[known->abi.id].tensor = tensor;
    return *known;
  }
  Named& named = add(full, tensor, SW_ROLE_PROBE, "a probe");
  named.op = op;
  named.abi.op = named.op.c_str();
  named.history = allocate_histories(1);
  return named;
}

const Named& TensorTable::random_counter(const std::string& sequence) {
  const std::string name = concat(kRandomPrefix, sequence);
  const Named* named = find(name);
  if (named == nullptr) {
    named = &provide({sizeof(sw_declaration), name.c_str(), SW_I64, SW_ROLE_SAVED | SW_ROLE_STAGED,
                      SW_PLAIN, nullptr, nullptr, 0, nullptr},
                     "the runtime");
  }
  require(named->has(SW_ROLE_STAGED), "the name '", name, "' is kept for a random sequence");
  return *named;
}

const Named* TensorTable::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

const Named& TensorTable::get(const std::string& name) const {
  if (const Named* named = find(name)) return *named;
  refuse("there is no tensor '", name, "'",
         suggest(name, {std::from_range, std::views::transform(named_, &Named::name)}));
}

void TensorTable::reset(const Named& named) const {
  const Tensor held = named.held();
  if (named.initial.empty()) return backend_.zero_now(held.data(), held.bytes());
  backend_.copy_now(held.data(),
                    named.initial.data() + (held.data<char>() - named.tensor.data<char>()),
                    held.bytes());
}

void TensorTable::replace(const Named& named, const Tensor& tensor, Owned memory) {
  Named& own = named_[named.abi.id];
  own.tensor = tensor;
  own.memory = std::move(memory);
  own.initial.clear();
  own.is_absent = false;
}

sw_snapshot* TensorTable::allocate_histories(size_t tensors) {
  const size_t bytes = tensors * history_length_ * sizeof(sw_snapshot);
  return static_cast<sw_snapshot*>(
      histories_.emplace_back(backend_.allocate(bytes), bytes).first.get());
}

sw_binding TensorTable::binding(const Named& named) const {
  return {named.is_absent ? nullptr : named.tensor.data(), named.abi.tensor->dtype,
          static_cast<int32_t>(history_length_ - 1), named.history};
}

std::vector<sw_snapshot> TensorTable::history(const Named& named) const {
  std::vector<sw_snapshot> snapshots(named.history != nullptr ? history_length_ : 0);
  backend_.copy_now(snapshots.data(), named.history, snapshots.size() * sizeof(sw_snapshot));
  return snapshots;
}

void TensorTable::clear_statistics() const {
  backend_.zero_now(statistics(), published_ * sizeof(Statistics));
  for (const auto& [memory, bytes] : histories_) backend_.zero_now(memory.get(), bytes);
}

void TensorTable::publish() {
  const auto is_scanned = [](const Named& named) {
    return named.has(SW_ROLE_WEIGHT | SW_ROLE_GRADIENT | SW_ROLE_VALUE);
  };
  sw_snapshot* next = allocate_histories(std::ranges::count_if(named_, is_scanned));
  for (Named& named : named_) {
    if (is_scanned(named)) named.history = std::exchange(next, next + history_length_);
  }
  published_ = named_.size();
  statistics_ = backend_.allocate(published_ * sizeof(Statistics));
}

Owned TensorTable::bind_afresh() {
  const size_t bytes = published_ * sizeof(sw_binding);
  std::vector<sw_binding> all(published_);
  for (size_t id = 0; id < published_; ++id) all[id] = binding(named_[id]);
  Owned old = std::exchange(bindings_, backend_.allocate(bytes));
  backend_.copy_now(bindings_.get(), all.data(), bytes);
  if (old) backend_.zero_now(old.get(), bytes);
  return old;
}

// Neighbours in the table go in one copy, of a size that the driver takes without waiting.
void TensorTable::rebind(const std::vector<Move>& moves, Stream stream) {
  constexpr int32_t kBindingsInACopy = (64 << 10) / sizeof(sw_binding);
  std::vector<int32_t> ids;
  ids.reserve(moves.size());
  for (const auto& [id, tensor] : moves) {
    if (tensor != nullptr) named_[id].tensor = *tensor;
    named_[id].is_absent = tensor == nullptr;
    ids.push_back(id);
  }
  std::ranges::sort(ids);
  for (auto first = ids.begin(); first != ids.end();) {
    const auto end = std::lower_bound(first, ids.end(), *first + kBindingsInACopy);
    std::vector<sw_binding> run;
    for (int32_t id = *first; id <= end[-1]; ++id) run.push_back(binding(named_[id]));
    backend_.copy(bindings() + *first, run.data(), run.size() * sizeof(sw_binding), stream);
    first = end;
  }
}

}  // namespace stepwell::detail
