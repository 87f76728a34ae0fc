// What the timed functions share. They use the public interface only, with its default checks on,
// and check their results first.
#pragma once

#include <stepwell/stepwell.hpp>

#include "case.hpp"

namespace sw = stepwell;

namespace bench {

struct Timing {
  double us;
  double eager_us = NAN;
  double bytes = NAN;  // The fewest that it must move.
};

struct Trial {
  const Work& work;
  std::string device;
  bool is_quick;

  int64_t operator[](const char* key) const { return work.value(key, int64_t{0}); }
  sw::DType dtype() const;
  sw::Config configure(const std::string& yaml = "") const;

  // The median time of one `launch`, which may take `stream` as its own.
  double time(sw::Runtime& runtime, const std::function<void(sw::Stream)>& launch) const;
  // Replayed from a graph, and eager.
  Timing time_both(sw::Runtime& runtime, const std::function<void(sw::Stream)>& body,
                   double bytes) const;
  Timing time_op(sw::Runtime& runtime, const sw::Op& op,
                 const std::vector<sw::Tensor>& moved) const;
};

using Timed = Timing (*)(const Trial&);
using TimedByOp = std::map<std::string, Timed>;
void add_optimizer_ops(TimedByOp& ops);
void add_numerics_ops(TimedByOp& ops);
void add_sampling_ops(TimedByOp& ops);
void add_gather_ops(TimedByOp& ops);
void add_graph_ops(TimedByOp& ops);
void add_training_ops(TimedByOp& ops);

// Random values for tensors of any size. They repeat with a period that no kernel can exploit.
class RandomFill {
 public:
  enum class Kind { normal, uniform, logits };

  RandomFill(sw::Runtime& runtime, sw::DType dtype, Kind kind);
  // `offset` elements come between it and an aligned address.
  sw::Tensor make(const sw::Shape& shape, int64_t offset = 0) const;
  void write(const sw::Tensor& tensor) const;
  double at(int64_t index) const { return values_[index % kPeriod]; }
  double sum_of_squares(int64_t count) const;

 private:
  static constexpr int64_t kPeriod = 1'000'003;

  sw::Runtime& runtime_;
  sw::Tensor pool_;
  std::vector<double> values_, running_squares_;
};

std::vector<double> download(sw::Runtime& runtime, const sw::Tensor& tensor);

inline void expect_near(double found, double expected, double tolerance, const char* what) {
  if (found == expected || std::fabs(found - expected) <= tolerance) return;
  sw::fail("wrong result: ", what, " is ", found, ", not ", expected);
}

}  // namespace bench
