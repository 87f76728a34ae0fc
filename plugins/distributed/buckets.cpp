#include "buckets.hpp"

#include <map>
#include <ranges>
#include <utility>

#include "packing.hpp"

namespace stepwell::distributed {
namespace {

using Parameters = std::vector<const sw_parameter*>;

int64_t part_size(const sw_parameter* parameter, int parts) {
  return ceil_div(tensor_of(parameter->weight).count(), int64_t{parts} * SW_BLOCK) * SW_BLOCK;
}

// A bucket has one dtype of weight and one of gradient.
std::vector<Parameters> divide(Parameters parameters, double bucket_bytes) {
  struct Open {
    size_t last = 0, bytes = 0;
    Parameters members;
  };
  std::ranges::reverse(parameters);
  std::map<std::pair<DType, DType>, Open> open;
  std::map<size_t, Parameters> closed;  // By the position of their last member.
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor gradient = tensor_of(parameters[i]->gradient);
    if (gradient.count() == 0) continue;
    Open& bucket = open[{tensor_of(parameters[i]->weight).dtype(), gradient.dtype()}];
    bucket.members.push_back(parameters[i]);
    bucket.last = i;
    bucket.bytes += gradient.bytes();
    if (static_cast<double>(bucket.bytes) >= bucket_bytes)
      closed[i] = std::exchange(bucket, {}).members;
  }
  for (const auto& [dtypes, bucket] : open) {
    if (!bucket.members.empty()) closed[bucket.last] = bucket.members;
  }
  return {std::from_range, std::views::values(closed)};
}

Bucket plan_bucket(const HookContext& hook, Transport& transport, const Parameters& members,
                   double share, int32_t* saw_nonfinite) {
  const bool shards = hook.option("shard").flag();
  const int parts = shards ? hook.ranks() : 1;
  const int own = shards ? hook.rank() : 0;
  const DType of_weights = tensor_of(members[0]->weight).dtype();
  const DType of_gradients = tensor_of(members[0]->gradient).dtype();
  const DType on_wire = transport.wire_dtype(of_gradients);
  int64_t stride = 0;
  for (const sw_parameter* member : members) stride += part_size(member, parts);
  char* wire = hook.allocate<char>(parts * stride *
                                   greater(width_of(on_wire), shards ? width_of(of_weights) : 0));

  // This rank's spans, and the other ranks'.
  const auto spans_of = [&](const sw_named* sw_parameter::* tensor, DType dtype) {
    std::array<std::vector<Span>, 2> spans;
    char* next = wire;
    for (int part = 0; part < parts; ++part) {
      for (const sw_parameter* member : members) {
        spans[part == own ? 0 : 1].push_back(
            {(member->*tensor)->id, part_of(member, part, parts), next});
        next += part_size(member, parts) * width_of(dtype);
      }
    }
    return spans;
  };

  Bucket bucket{members, {}, {}};
  auto [spans, others] = spans_of(&sw_parameter::gradient, on_wire);
  spans.append_range(others);
  const Task pack = plan_packing(hook,
                                 {hook.step(), hook.bindings(), of_gradients, on_wire, true, share,
                                  saw_nonfinite, transport.pulse()},
                                 spans);
  // The other parts are zeroed: no update here will, and the caller may add the next gradients to
  // them.
  std::for_each(spans.end() - std::ssize(others), spans.end(),
                [](Span& span) { span.wire = nullptr; });
  const Task sum = [=, &transport](Stream stream) {
    shards ? transport.sum_own_part(wire, stride, on_wire, stream)
           : transport.sum(wire, stride, on_wire, stream);
  };
  bucket.average_gradients = in_turn(
      {pack, sum,
       plan_packing(hook, {hook.step(), hook.bindings(), of_gradients, on_wire, false}, spans)});
  if (!shards) return bucket;

  const auto [updated, stale] = spans_of(&sw_parameter::weight, of_weights);
  bucket.gather_weights = in_turn(
      {plan_packing(hook,
                    {hook.step(), hook.bindings(), of_weights, of_weights, true, 1, nullptr,
                     transport.pulse()},
                    updated),
       [=, &transport](Stream stream) {
         transport.gather_parts(wire, stride * width_of(of_weights), stream);
       },
       plan_packing(hook, {hook.step(), hook.bindings(), of_weights, of_weights, false}, stale)});
  return bucket;
}

}  // namespace

sw_slice part_of(const sw_parameter* parameter, int part, int parts) {
  const int64_t count = tensor_of(parameter->weight).count();
  const int64_t size = part_size(parameter, parts);
  return part * size < count ? sw_slice{part * size, lesser(count, (part + 1) * size)} : sw_slice{};
}

std::vector<Bucket> plan_buckets(const HookContext& hook, Transport& transport, double share,
                                 int32_t* saw_nonfinite) {
  std::vector<Bucket> buckets;
  for (const Parameters& members :
       divide(hook.parameters(), hook.option("bucket_mib").number() * 0x1p20))
    buckets.push_back(plan_bucket(hook, transport, members, share, saw_nonfinite));
  return buckets;
}

BucketQueue::BucketQueue(const HookContext& hook, std::vector<Bucket> buckets)
    : hook_(hook),
      side_(hook.side_stream()),
      buckets_(std::move(buckets)),
      is_ready_(hook.tensors().size()),
      ready_counts_(buckets_.size()) {
  for (size_t i = 0; i < buckets_.size(); ++i) {
    for (const sw_parameter* member : buckets_[i].parameters) bucket_of_[member->gradient->id] = i;
  }
}

void BucketQueue::mark_ready(const sw_named& gradient, Stream stream) {
  const auto found = bucket_of_.find(gradient.id);
  if (found == bucket_of_.end()) return;  // It is frozen or empty.
  if (is_ready_[gradient.id]) {
    reset();
    refuse("'", gradient.name,
           "' was marked ready twice; mark it only in a step's last backward pass");
  }
  is_ready_[gradient.id] = true;
  ++ready_counts_[found->second];
  hook_.order(stream, side_);
  forked_ = true;
  while (sent_ < buckets_.size() && ready_counts_[sent_] == buckets_[sent_].parameters.size())
    buckets_[sent_++].average_gradients(side_);
}

void BucketQueue::finish(Stream stream) {
  const size_t first = sent_;
  if (forked_) hook_.order(side_, stream);
  reset();
  for (size_t i = first; i < buckets_.size(); ++i) buckets_[i].average_gradients(stream);
}

void BucketQueue::reset() {
  std::ranges::fill(is_ready_, false);
  std::ranges::fill(ready_counts_, 0);
  sent_ = 0;
  forked_ = false;
}

}  // namespace stepwell::distributed
