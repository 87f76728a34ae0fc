#pragma once

#include <stepwell/plugin/exact_math.hpp>
#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/packet.hpp>
#include <stepwell/plugin/team.hpp>

#include "primitives.hpp"

namespace stepwell::dense {

struct CrossEntropy {
  static constexpr int64_t kMostClasses = 1 << 30;

  const void* logits;
  Indices labels;
  const float* scale;  // May be null.
  float* loss;
  void* gradient;
  int64_t rows;
  int32_t classes;
  float per_row;           // 1 / rows
  double* partial_losses;  // Each is the sum over some rows.
  Reporter reporter;
  int32_t bad_label;

  struct Target {
    int64_t label;
    float scale;
  };
  struct Softmax {
    float peak, sum;
    float chosen;  // The label's logit.
  };

  static CrossEntropy of(const Context& context, const Operands& operands);
  Task plan(const Context& context, DType dtype) const;

  SW_INLINE Target target(int64_t row) const {
    return {labels[row], scale != nullptr ? *scale : 1};
  }

  // The first of the team gets the row's loss.
  template <class Stored, int kBatch, class Team>
  SW_INLINE float do_row(Team team, int64_t row) const {
    return do_row<kBatch>(team, row, target(row),
                          static_cast<const Stored*>(logits) + row * classes,
                          static_cast<Stored*>(gradient) + row * classes);
  }

  // The same, over a copy of the row. `to` may be `from`.
  template <int kBatch, class Stored, class Team>
  SW_INLINE float do_row(Team team, int64_t row, Target wanted, const Stored* from,
                         Stored* to) const {
    const Softmax softmax = differentiate<kBatch>(team, wanted, from, to, classes);
    return team.rank() == 0 ? loss_of(row, wanted, softmax) : 0;
  }

  // Each member takes kBatch logits at once: as loads in flight, or as the lanes of a vector.
  // `length` counts any padding of -Inf.
  template <int kBatch, class Stored, class Team>
  SW_INLINE Softmax differentiate(Team team, Target target, const Stored* from, Stored* to,
                                  int length) const {
    const int label = is_within(target.label, classes) ? static_cast<int>(target.label) : -1;
    const float chosen = convert<float>(from[greater(label, 0)]);
    const auto each = [&](const auto& body) {
      int at = team.rank();
      if constexpr (kBatch > 1) {
        SW_KEEP_LOOP
        for (; at + (kBatch - 1) * Team::kSize < length; at += kBatch * Team::kSize) {
          float batch[kBatch];
          SW_LANES
          for (int k = 0; k < kBatch; ++k) batch[k] = convert<float>(from[at + k * Team::kSize]);
          SW_LANES
          for (int k = 0; k < kBatch; ++k) body(k, at + k * Team::kSize, batch[k]);
        }
      }
      SW_KEEP_LOOP
      for (; at < length; at += Team::kSize) body(0, at, convert<float>(from[at]));
    };
    const auto fold = [&](float start, const auto& merge, const auto& term) {
      float totals[kBatch];
      for (float& total : totals) total = start;
      each([&](int k, int, float logit) { totals[k] = merge(totals[k], term(logit)); });
      for (int half = kBatch / 2; half > 0; half /= 2) {
        SW_LANES
        for (int k = 0; k < half; ++k) totals[k] = merge(totals[k], totals[k + half]);
      }
      return team.merge(totals[0], merge);
    };
    const float peak = fold(-INFINITY, Max{}, [](float logit) { return logit; });
    const float sum = fold(0, Plus{}, [=](float logit) { return exponential(logit - peak); });
    const float weight = target.scale * per_row;
    const float share = weight * exact::reciprocal(sum);
    each([&](int, int at, float logit) {
      to[at] = convert<Stored>(exponential(logit - peak) * share - (at == label ? weight : 0));
    });
    return {peak, sum, chosen};
  }

  SW_INLINE float loss_of(int64_t row, Target target, Softmax softmax) const {
    if (is_within(target.label, classes))
      return std::log(softmax.sum) + (softmax.peak - softmax.chosen);
    reporter.report(message(SW_RECORD_FAULT, bad_label, target.label, row));
    return 0;
  }

  template <class Team>
  SW_INLINE void average(Team team, int64_t partials) const {
    double sum = 0;
    for (int64_t i = team.rank(); i < partials; i += Team::kSize) sum += partial_losses[i];
    sum = team.merge(sum);
    if (team.rank() == 0) *loss = static_cast<float>(sum / static_cast<double>(rows));
  }

 private:
  SW_INLINE static float exponential(float x) {
#ifdef __CUDA_ARCH__
    x *= std::numbers::log2e_v<float>;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));  // __expf spends three more on subnormals.
    return x;
#else
    return exact::exp2(x * std::numbers::log2e_v<float>);  // Unlike the library's, it vectorises.
#endif
  }
};

void add_cross_entropy(Plugin& plugin);
Task plan_on_cuda(const Context& context, const CrossEntropy& job, DType dtype);

}  // namespace stepwell::dense
