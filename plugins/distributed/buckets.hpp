#pragma once

#include <unordered_map>

#include "transport.hpp"

namespace stepwell::distributed {

// Part `part` of a parameter that is cut into `parts` at whole blocks. The last may be empty.
sw_slice part_of(const sw_parameter* parameter, int part, int parts);

// Parameters whose gradients travel together. Its memory holds part 0 of each of them, then part 1
// of each, and so on; without sharding there is one part.
struct Bucket {
  std::vector<const sw_parameter*> parameters;
  Task average_gradients;
  Task gather_weights;  // Only with sharding.
};

// In the order in which a backward pass finishes them. `share` is this rank's weight in the
// average, and `saw_nonfinite` is set if one of its own gradients is NaN or Inf.
std::vector<Bucket> plan_buckets(const HookContext& hook, Transport& transport, double share,
                                 int32_t* saw_nonfinite);

// Sends each bucket on a second stream as soon as it, and every bucket before it, is ready.
class BucketQueue {
 public:
  BucketQueue(const HookContext& hook, std::vector<Bucket> buckets);

  void mark_ready(const sw_named& gradient, Stream stream);
  void finish(Stream stream);

 private:
  void reset();

  HookContext hook_;
  Stream side_;
  std::vector<Bucket> buckets_;
  std::unordered_map<int32_t, size_t> bucket_of_;  // By a gradient's id.
  std::vector<bool> is_ready_;                     // The same.
  std::vector<size_t> ready_counts_;
  size_t sent_ = 0;
  bool forked_ = false;
};

}  // namespace stepwell::distributed
