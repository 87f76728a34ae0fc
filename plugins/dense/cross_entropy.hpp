#pragma once

#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/packet.hpp>
#include <stepwell/plugin/team.hpp>

#include "primitives.hpp"

namespace stepwell::dense {

struct CrossEntropy {
  const void* logits;
  Indices labels;
  const float* scale;  // May be null.
  float* loss;
  void* gradient;
  int64_t rows, classes;
  float* row_losses;
  Reporter reporter;
  int32_t bad_label;

  static CrossEntropy of(const Context& context, const Operands& operands);
  Task plan(const Context& context, DType dtype) const;

  struct Target {
    int64_t label;
    float scale;
  };

  SW_INLINE Target target(int64_t row) const {
    return {labels[row], scale != nullptr ? *scale : 1};
  }

  template <class Stored, class Team>
  SW_INLINE void do_row(int64_t row, Team team) const {
    do_row(team, row, target(row), static_cast<const Stored*>(logits) + row * classes,
           static_cast<Stored*>(gradient) + row * classes, true);
  }

  // Where several teams work out the same row, only one keeps its loss.
  template <class Stored, class Team>
  SW_INLINE void do_row(Team team, int64_t row, Target target, const Stored* from, Stored* to,
                        bool keeps_loss) const {
    const auto logit = [&](int64_t i) { return convert<float>(from[i]); };
    const int64_t label = target.label;
    const float weight = target.scale / static_cast<float>(rows);

    float peak = -INFINITY;
    for (int64_t i = team.rank(); i < classes; i += Team::kSize) peak = greater(peak, logit(i));
    peak = team.merge(peak, Max{});
    float sum = 0;
    for (int64_t i = team.rank(); i < classes; i += Team::kSize) sum += std::exp(logit(i) - peak);
    sum = team.merge(sum);

    const bool known = label >= 0 && label < classes;
    if (team.rank() == 0 && keeps_loss) {
      row_losses[row] = known ? std::log(sum) + (peak - logit(label)) : 0;
      if (!known) reporter.report(message(SW_RECORD_FAULT, bad_label, label, row));
    }
    for (int64_t i = team.rank(); i < classes; i += Team::kSize) {
      const float error = std::exp(logit(i) - peak) / sum - (i == label ? 1.0F : 0.0F);
      to[i] = convert<Stored>(error * weight);
    }
  }

  template <class Team>
  SW_INLINE void average(Team team) const {
    double sum = 0;
    for (int64_t row = team.rank(); row < rows; row += Team::kSize) sum += row_losses[row];
    sum = team.merge(sum);
    if (team.rank() == 0) *loss = static_cast<float>(sum / static_cast<double>(rows));
  }
};

void add_cross_entropy(Plugin& plugin);
Task plan_on_cuda(const Context& context, const CrossEntropy& job, DType dtype);

}  // namespace stepwell::dense
