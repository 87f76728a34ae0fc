// One pass of a reduction. A pass that splits its work leaves f64 partials for another.
#pragma once

#include <stepwell/plugin/plugin.hpp>

#include "axes.hpp"

namespace stepwell::numerics {

using namespace kit;

struct Reduction {
  const void* input;
  DType input_dtype;
  void* output;
  DType output_dtype;
  Axes kept, reduced;

  // Minima are maxima of the negated values, and norms are sums of squares.
  bool is_extreme, negates, squares;
  bool takes_root;
  double divisor;

  // Calls apply(change) for each change that turns a total into a result.
  template <class Apply>
  SW_INLINE void finish(const Apply& apply) const {
    if (takes_root) apply([](double total) { return std::sqrt(total); });
    if (divisor != 1) apply([by = divisor](double total) { return total / by; });
    apply([sign = negates](double total) { return sign ? -total : total; });
  }
  SW_INLINE void store(int64_t offset, double total) const {
    finish([&](const auto& change) { total = change(total); });
    write_float(output, output_dtype, offset, total);
  }

  // Makes this pass write partials to `partials`, and returns the pass that finishes them.
  Reduction hand_over(double* partials, const Axes& their_kept, const Axes& their_reduced) {
    Reduction next = *this;
    next.input = output = partials;
    next.input_dtype = output_dtype = DType::f64;
    next.kept = their_kept;
    next.reduced = their_reduced;
    next.squares = takes_root = false;
    divisor = 1;
    return next;
  }

  // The same, for a pass whose output number i goes to partials[split * outputs + i].
  Reduction hand_over_splits(const Context& context, int64_t splits) {
    const int64_t outputs = kept.count();
    Axes theirs = kept;
    for (int64_t i = 0, stride = 1; i < kept.rank; stride *= kept.at[i++].size)
      theirs.at[i].from = kept.at[i].to = stride;
    return hand_over(context.allocate<double>(splits * outputs), Axes::of(theirs.list()),
                     Axes::of({{splits, outputs, 0}}));
  }
};

// Sums are kept in f64 whatever the input, which also leaves no square of an f32 to overflow.
template <class Flag = bool>
struct Sum {
  using Total = double;
  Flag squares;

  SW_INLINE static Total empty() { return 0; }
  template <class Stored>
  SW_INLINE Total add(Total total, Stored stored) const {
    const auto value = convert<double>(stored);
    return total + (squares ? value * value : value);
  }
  SW_INLINE Total operator()(Total a, Total b) const { return a + b; }
};

// A NaN anywhere is the result.
template <class Real>
struct Extreme {
  using Total = Real;
  Total sign;

  SW_INLINE explicit Extreme(const Reduction& job) : sign(job.negates ? -1 : 1) {}
  SW_INLINE static Total empty() { return -INFINITY; }
  template <class Stored>
  SW_INLINE Total add(Total total, Stored stored) const {
    return (*this)(total, sign * convert<Total>(stored));
  }
  SW_INLINE Total operator()(Total a, Total b) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<Total, float>)
      return greater(a, b);  // Either's NaN comes through.
#endif
    return b > a || b != b ? b : a;
  }
};

void add_reduce(Plugin& plugin);
Task plan_on_cpu(const Context& context, Reduction job);
Task plan_on_cuda(const Context& context, Reduction job);

}  // namespace stepwell::numerics
