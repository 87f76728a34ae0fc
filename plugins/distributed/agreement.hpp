// The exchanges that make every rank decide alike.
#pragma once

#include <stepwell/plugin/tally.hpp>

#include "exchange.hpp"

namespace stepwell::distributed {

// Shares statistics and metrics, and finds the first rank that has something wrong.
struct Ledger {
  enum class Kind : int32_t {
    value,     // Each rank keeps its own statistics, unless they are fine and another's are not.
    gradient,  // Of this rank's slices. They are merged.
    weight     // The same, but there are new ones only if this rank updated it.
  };
  struct Entry {
    int32_t id;
    Kind kind;
    int32_t gradient_id = -1;  // A weight's, if this rank has any of it.
  };
  struct Metric {
    void* data;
    DType dtype;
  };
  struct Header {
    uint64_t suspect;
    uint64_t gradients;  // A hash of which parameters have one.
  };

  Reporter reporter;
  const sw_binding* bindings;
  Statistics* statistics;
  const Entry* entries;
  int32_t entry_count;
  const Metric* metrics = nullptr;
  int32_t metric_count = 0;
  const int32_t* gradients = nullptr;
  int32_t gradient_count = 0;
  double share = 0;
  int32_t* saw_nonfinite = nullptr;
  int32_t gradients_differ = 0;

  int64_t bytes() const {
    return metrics_at() + metric_count * static_cast<int64_t>(sizeof(double));
  }

  template <class Team>
  SW_INLINE void post(Team team, const Letters& letters) const {
    uint64_t suspect = saw_nonfinite != nullptr ? *saw_nonfinite : 0;
    for (int32_t i = team.rank(); i < entry_count; i += Team::kSize) {
      const Entry entry = entries[i];
      const bool is_new = entry.kind != Kind::weight || is_updated(entry);
      const Statistics own = is_new ? statistics[entry.id] : Statistics{};
      letters.of<Statistics>(letters.rank, sizeof(Header))[i] = own;
      if (entry.kind != Kind::gradient && own.nonfinite() != 0) suspect = 1;
    }
    for (int32_t i = team.rank(); i < metric_count; i += Team::kSize) {
      letters.of<double>(letters.rank, metrics_at())[i] =
          share * read_float(metrics[i].data, metrics[i].dtype, 0);
    }
    uint64_t present = 0;
    for (int32_t i = team.rank(); i < gradient_count; i += Team::kSize) {
      const uint64_t mixed = (i + 1) * 0x9e3779b97f4a7c15;
      if (bindings[gradients[i]].data != nullptr) present += mixed ^ mixed >> 29;
    }
    const Header header{team.merge(suspect, Max{}), team.merge(present)};
    if (team.rank() != 0) return;
    *letters.of<Header>(letters.rank) = header;
    if (saw_nonfinite != nullptr) *saw_nonfinite = 0;
  }

  template <class Team>
  SW_INLINE void read(Team team, const Letters& letters) const {
    sw_step& step = *reporter.step;
    if (step.halted != 0) return;
    for (int32_t i = team.rank(); i < entry_count; i += Team::kSize) {
      const Entry entry = entries[i];
      Statistics merged = entry.kind == Kind::value ? statistics[entry.id] : Statistics{};
      for (int32_t rank = 0; rank < letters.ranks; ++rank) {
        const Statistics& theirs = letters.of<Statistics>(rank, sizeof(Header))[i];
        if (entry.kind != Kind::value) {
          merged = merged + theirs;
        } else if (merged.nonfinite() == 0 && theirs.nonfinite() != 0) {
          merged = theirs;
        }
      }
      if (merged.count == 0) continue;
      statistics[entry.id] = merged;
      remember(bindings[entry.id], step.steps + 1, merged);
    }
    for (int32_t i = team.rank(); i < metric_count; i += Team::kSize) {
      double mean = 0;
      for (int32_t rank = 0; rank < letters.ranks; ++rank)
        mean += letters.of<double>(rank, metrics_at())[i];
      write_float(metrics[i].data, metrics[i].dtype, 0, mean);
    }

    int32_t suspect = letters.ranks;
    int32_t odd = letters.ranks;
    for (int32_t rank = team.rank(); rank < letters.ranks; rank += Team::kSize) {
      const Header& header = *letters.of<Header>(rank);
      if (header.suspect != 0) suspect = lesser(suspect, rank);
      if (header.gradients != letters.of<Header>(0)->gradients) odd = lesser(odd, rank);
    }
    suspect = team.merge(suspect, Min{});
    odd = team.merge(odd, Min{});
    if (team.rank() != 0) return;
    const int32_t origin = odd < letters.ranks ? odd : suspect;
    step.origin = origin < letters.ranks ? origin : -1;
    if (odd < letters.ranks) reporter.report(message(SW_RECORD_FAULT, gradients_differ));
  }

 private:
  SW_INLINE int64_t metrics_at() const { return sizeof(Header) + entry_count * sizeof(Statistics); }
  SW_INLINE bool is_updated(const Entry& weight) const {
    return (reporter.step->halt | reporter.step->skip) == 0 && weight.gradient_id >= 0 &&
           bindings[weight.gradient_id].data != nullptr;
  }
};

// The last word before the update. An op, a probe or another hook may have halted, skipped or
// scaled the step on one rank alone.
struct Verdict {
  struct Letter {
    double multiplier;
    int32_t halt, skip;
  };

  Reporter reporter;
  int32_t halted_elsewhere;

  static int64_t bytes() { return sizeof(Letter); }

  template <class Team>
  SW_INLINE void post(Team team, const Letters& letters) const {
    const sw_step& step = *reporter.step;
    if (team.rank() == 0)
      *letters.of<Letter>(letters.rank) = {step.multiplier, step.halt, step.skip};
  }

  template <class Team>
  SW_INLINE void read(Team team, const Letters& letters) const {
    int32_t halter = letters.ranks;
    int32_t skip = 0;
    double multiplier = INFINITY;
    for (int32_t rank = team.rank(); rank < letters.ranks; rank += Team::kSize) {
      const Letter letter = *letters.of<Letter>(rank);
      if (letter.halt != 0) halter = lesser(halter, rank);
      skip |= letter.skip;
      multiplier = lesser(multiplier, letter.multiplier);
    }
    halter = team.merge(halter, Min{});
    skip = team.merge(skip, Max{});
    multiplier = team.merge(multiplier, Min{});
    sw_step& step = *reporter.step;
    if (team.rank() != 0 || step.halt != 0) return;
    step.skip = skip;
    step.multiplier = multiplier;
    if (halter == letters.ranks) return;
    step.origin = halter;
    reporter.report(message(SW_RECORD_FAULT, halted_elsewhere));
  }
};

}  // namespace stepwell::distributed
