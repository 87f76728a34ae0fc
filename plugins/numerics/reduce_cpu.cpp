#include <stepwell/plugin/cpu.hpp>

#include "reduction.hpp"

namespace stepwell::numerics {
namespace {

constexpr int64_t kElementsPerPiece = 1 << 15;
constexpr int kOutputsPerPiece = 1024;
constexpr int kLanes = 32;

template <int kCount, class Rule, class Total>
Total merge_lanes(const Rule& rule, Total* lanes) {
  SW_LANES
  for (int i = 0; i < kCount / 2; ++i) lanes[i] = rule(lanes[i], lanes[i + kCount / 2]);
  if constexpr (kCount > 2) return merge_lanes<kCount / 2>(rule, lanes);
  return lanes[0];
}

template <class Stored, class Rule, class Total = Rule::Total>
Total reduce_run(const Rule& rule, Total total, const Stored* values, int64_t count,
                 int64_t stride) {
  if (stride != 1 || count < kLanes) {
    for (int64_t i = 0; i < count; ++i) total = rule.add(total, values[i * stride]);
    return total;
  }
  Total lanes[kLanes];
  std::fill_n(lanes, kLanes, rule.empty());
  int64_t done = 0;
  const auto add_runs_of = [&]<int kLength>(std::integral_constant<int, kLength>) {
    for (; done + kLength <= count; done += kLength) {
      const ReadyRun<Stored, kLength> run(values + done, kLength);
      for (int at = 0; at < kLength; at += kLanes) {
        prefetch_after(values + done + at, kLanes, sizeof(Stored));
        SW_LANES
        for (int i = 0; i < kLanes; ++i) lanes[i] = rule.add(lanes[i], run[at + i]);
      }
    }
  };
  // Values that were widened only just now are slow to load.
  if constexpr (std::is_same_v<Stored, Float16>) add_runs_of(std::integral_constant<int, 256>{});
  add_runs_of(std::integral_constant<int, kLanes>{});
  // The last values come as a whole run too, of which the first were added already.
  const auto added = static_cast<int>(done + kLanes - count);
  const ReadyRun<Stored, kLanes> run(values + count - kLanes, kLanes);
  SW_LANES
  for (int i = 0; i < kLanes; ++i) {
    const Total with = rule.add(lanes[i], run[i]);
    lanes[i] = i < added ? Total{lanes[i]} : with;
  }
  return rule(total, merge_lanes<kLanes>(rule, lanes));
}

// A piece is some neighbouring outputs' share of one split. Pieces are fixed by the shape alone, so
// the number of threads changes no bit.
template <class Stored, class Rule, class Total = Rule::Total>
struct CpuPass {
  Reduction job;
  Rule rule;
  int64_t outputs, length, per_split;  // The last two count reduced elements.
  Axes::Axis kept = job.kept.inner(), reduced = job.reduced.inner();

  void run(int64_t first, int count, int64_t split) const {
    const Axes::Offsets offsets = job.kept.locate(first);
    const Stored* input = static_cast<const Stored*>(job.input) + offsets.from;
    const int64_t begin = split * per_split;
    const int64_t end = lesser(length, begin + per_split);
    Total totals[kOutputsPerPiece];
    std::fill_n(totals, count, rule.empty());
    if (kept.from == 1 && kept.size > 1) {
      add_rows(input, begin, end, totals, count);
    } else if (length < kLanes) {
      add_short_runs(input, totals, count);
    } else {
      for (int i = 0; i < count; ++i) totals[i] = total_of(input + i * kept.from, begin, end);
    }
    store(split * outputs + offsets.to, totals, count);
  }

 private:
  // The outputs' inputs are neighbours too. Several rows at once save trips to the totals.
  void add_rows(const Stored* input, int64_t at, int64_t end, Total* totals, int count) const {
    const auto row = [&](int64_t index) {
      return ReadyRun<Stored, kOutputsPerPiece>(input + job.reduced.locate(index).from, count);
    };
    const Rule own = rule;
    for (; at + 4 <= end; at += 4) {
      const auto a = row(at), b = row(at + 1), c = row(at + 2), d = row(at + 3);
      SW_LANES
      for (int i = 0; i < count; ++i)
        totals[i] = own.add(own.add(own.add(own.add(totals[i], a[i]), b[i]), c[i]), d[i]);
    }
    for (; at < end; ++at) {
      const auto a = row(at);
      SW_LANES
      for (int i = 0; i < count; ++i) totals[i] = own.add(totals[i], a[i]);
    }
  }

  void add_short_runs(const Stored* input, Total* totals, int count) const {
    const Rule own = rule;
    for (int64_t at = 0; at < length; ++at) {
      const Stored* from = input + job.reduced.locate(at).from;
      Stored values[kOutputsPerPiece];
      for (int i = 0; i < count; ++i) values[i] = from[i * kept.from];
      const ReadyRun<Stored, kOutputsPerPiece> run(values, count);
      SW_LANES
      for (int i = 0; i < count; ++i) totals[i] = own.add(totals[i], run[i]);
    }
  }

  // A run of the innermost reduced dimension at a time.
  Total total_of(const Stored* input, int64_t at, int64_t end) const {
    Total total = rule.empty();
    for (int64_t count = 0; at < end; at += count) {
      count = lesser(end - at, reduced.size - (at < reduced.size ? at : at % reduced.size));
      total = reduce_run(rule, total, input + job.reduced.locate(at).from, count, reduced.from);
    }
    return total;
  }

  // Few rows leave as many totals to store as there were values to read.
  void store(int64_t first, const Total* totals, int count) const {
    if (kept.to != 1) {
      for (int i = 0; i < count; ++i) job.store(first + i * kept.to, totals[i]);
      return;
    }
    double results[kOutputsPerPiece];
    std::copy_n(totals, count, results);
    job.finish([&](const auto& change) {
      SW_LANES
      for (int i = 0; i < count; ++i) results[i] = change(results[i]);
    });
    visit_float(job.output_dtype, [&]<class Output>(Output) {
      convert_run(results, static_cast<Output*>(job.output) + first, count);
    });
  }
};

}  // namespace

Task plan_on_cpu(const Context& context, Reduction job) {
  constexpr int64_t kLeastPerSplit = 256;
  const int64_t outputs = job.kept.count();
  const int64_t length = job.reduced.count();
  const int64_t columns = job.kept.inner().size;
  const int64_t most_at_once = lesser<int64_t>(columns, kOutputsPerPiece);
  const int64_t at_once = job.kept.inner().from == 1
                              ? most_at_once
                              : lesser(most_at_once, ceil_div(kElementsPerPiece, length + 1));
  const int64_t per_split = greater(kLeastPerSplit, kElementsPerPiece / at_once);
  const int64_t splits = greater<int64_t>(ceil_div(length, 2 * per_split), 1);
  const Task finish =
      splits > 1 ? plan_on_cpu(context, job.hand_over_splits(context, splits)) : in_turn({});
  const int64_t tiles = ceil_div(columns, at_once);
  const int64_t groups = outputs / columns * tiles;
  const int64_t grain = ceil_div(kElementsPerPiece, (length / splits + 1) * at_once);

  const auto with_rule = [&]<class Stored, class Rule>(Stored, Rule rule) {
    const CpuPass<Stored, Rule> pass{job, rule, outputs, length, ceil_div(length, splits)};
    const auto piece = [=](int64_t at) {
      const int64_t group = at % groups;
      const int64_t column = group % tiles * at_once;
      pass.run(group / tiles * columns + column,
               static_cast<int>(lesser(at_once, columns - column)), at / groups);
    };
    return in_turn(
        {[=](Stream) { parallel_each(context, groups * splits, grain, piece); }, finish});
  };
  // Loops that choose between a value and its square are half as fast.
  return visit_float(job.input_dtype, [&]<class Stored>(Stored stored) {
    if (job.is_extreme) return with_rule(stored, Extreme<RealFor<Stored>>(job));
    return job.squares ? with_rule(stored, Sum<std::true_type>{})
                       : with_rule(stored, Sum<std::false_type>{});
  });
}

}  // namespace stepwell::numerics
