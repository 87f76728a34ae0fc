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

  template <class Stored, class Team>
  SW_INLINE void do_row(int64_t row, Team team) const {
    const Stored* from = static_cast<const Stored*>(logits) + row * classes;
    const auto logit = [&](int64_t i) { return convert<float>(from[i]); };
    const int64_t label = labels[row];
    const float weight = (scale != nullptr ? *scale : 1) / static_cast<float>(rows);

    float peak = -INFINITY;
    for (int64_t i = team.rank(); i < classes; i += Team::kSize) peak = greater(peak, logit(i));
    peak = team.merge(peak, Max{});
    float sum = 0;
    for (int64_t i = team.rank(); i < classes; i += Team::kSize) sum += std::exp(logit(i) - peak);
    sum = team.merge(sum);

    const bool known = label >= 0 && label < classes;
    if (team.rank() == 0) {
      row_losses[row] = known ? std::log(sum) + (peak - logit(label)) : 0;
      if (!known) reporter.report(message(SW_RECORD_FAULT, bad_label, label, row));
    }
    for (int64_t i = team.rank(); i < classes; i += Team::kSize) {
      const float error = std::exp(logit(i) - peak) / sum - (i == label ? 1.0F : 0.0F);
      static_cast<Stored*>(gradient)[row * classes + i] = convert<Stored>(error * weight);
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
