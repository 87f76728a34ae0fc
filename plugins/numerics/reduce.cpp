#include <stepwell/plugin/cpu.hpp>

#include "reduction.hpp"

namespace stepwell::numerics {
namespace {

enum class Kind { sum, mean, min, max, l2 };

constexpr int64_t kElementsPerPiece = 1 << 15;
constexpr int64_t kColumnsPerPiece = 1024;
constexpr int kLanes = 16;

template <class Stored, class Rule, class Total = typename Rule::Total>
Total reduce_run(const Rule& rule, Total total, const Stored* values, int64_t count,
                 int64_t stride) {
  int64_t done = 0;
  if (stride == 1 && count >= 2 * kLanes) {
    Total lanes[kLanes];
    std::fill_n(lanes, kLanes, rule.empty());
    for (; done + kLanes <= count; done += kLanes) {
      prefetch_after(values + done, kLanes, sizeof(Stored));
      SW_LANES
      for (int i = 0; i < kLanes; ++i) lanes[i] = rule.add(lanes[i], values[done + i]);
    }
    for (const Total lane : lanes) total = rule(total, lane);
  }
  for (; done < count; ++done) total = rule.add(total, values[done * stride]);
  return total;
}

// Pieces are fixed by the shape alone, so the number of threads changes no bit.
struct CpuPass {
  Reduction job;
  int64_t outputs, length, per_split;  // The last two count reduced elements.

  // One output's share of one split, a run of the innermost reduced dimension at a time.
  template <class Stored, class Rule>
  void along(const Rule& rule, int64_t output, int64_t split) const {
    const Axes::Axis inner = job.reduced.inner();
    const Axes::Offsets offsets = job.kept.locate(output);
    auto total = rule.empty();
    const int64_t end = lesser(length, (split + 1) * per_split);
    for (int64_t at = split * per_split, count = 0; at < end; at += count) {
      count = lesser(end - at, inner.size - (at < inner.size ? at : at % inner.size));
      total = reduce_run(
          rule, total,
          static_cast<const Stored*>(job.input) + offsets.from + job.reduced.locate(at).from, count,
          inner.from);
    }
    job.store(split * outputs + offsets.to, total);
  }

  // Neighbouring outputs whose inputs are neighbours too.
  template <class Stored, class Rule>
  void across(const Rule& rule, int64_t first, int64_t count, int64_t split) const {
    const Axes::Offsets offsets = job.kept.locate(first);
    typename Rule::Total totals[kColumnsPerPiece];
    std::fill_n(totals, count, rule.empty());
    for (int64_t at = split * per_split; at < lesser(length, (split + 1) * per_split); ++at) {
      const Stored* row =
          static_cast<const Stored*>(job.input) + offsets.from + job.reduced.locate(at).from;
      SW_LANES
      for (int64_t i = 0; i < count; ++i) totals[i] = rule.add(totals[i], row[i]);
    }
    store(split * outputs + offsets.to, totals, count);
  }

  // Few rows leave as many totals to store as there were values to read.
  template <class Total>
  void store(int64_t first, const Total* totals, int64_t count) const {
    const int64_t stride = job.kept.inner().to;
    if (stride != 1) {
      for (int64_t i = 0; i < count; ++i) job.store(first + i * stride, totals[i]);
      return;
    }
    double results[kColumnsPerPiece];
    std::copy_n(totals, count, results);
    job.finish([&](const auto& change) {
      SW_LANES
      for (int64_t i = 0; i < count; ++i) results[i] = change(results[i]);
    });
    visit_float(job.output_dtype, [&]<class Stored>(Stored) {
      Stored* to = static_cast<Stored*>(job.output) + first;
      SW_LANES
      for (int64_t i = 0; i < count; ++i) to[i] = convert<Stored>(results[i]);
    });
  }
};

Task plan_on_cpu(const Context& context, Reduction job) {
  constexpr int64_t kLeastPerSplit = 256;
  const int64_t outputs = job.kept.count();
  const int64_t length = job.reduced.count();
  const int64_t columns =
      job.kept.rank > 0 && job.kept.inner().from == 1 ? job.kept.inner().size : 1;
  const int64_t per_split =
      greater(kLeastPerSplit, kElementsPerPiece / lesser(columns, kColumnsPerPiece));
  const int64_t splits = greater<int64_t>(ceil_div(length, per_split), 1);
  const Task finish =
      splits > 1 ? plan_on_cpu(context, job.hand_over_splits(context, splits)) : in_turn({});

  const CpuPass pass{job, outputs, length, per_split};
  const int64_t tiles = ceil_div(columns, kColumnsPerPiece);
  const int64_t groups = outputs / columns * tiles;
  const int64_t grain = ceil_div(
      kElementsPerPiece, (lesser(length, per_split) + 1) * lesser(columns, kColumnsPerPiece));
  const auto with_rule = [&]<class Stored>(Stored, auto rule) {
    const auto piece = [=](int64_t at) {
      const int64_t split = splits > 1 ? at / groups : 0;
      const int64_t group = at - split * groups;
      if (columns == 1) return pass.along<Stored>(rule, group, split);
      const int64_t column = group % tiles * kColumnsPerPiece;
      pass.across<Stored>(rule, group / tiles * columns + column,
                          lesser(kColumnsPerPiece, columns - column), split);
    };
    return in_turn(
        {[=](Stream) { parallel_each(context, groups * splits, grain, piece); }, finish});
  };
  // Loops that choose between a value and its square are half as fast.
  return visit_float(job.input_dtype, [&]<class Stored>(Stored stored) {
    if (job.is_extreme) return with_rule(stored, Extreme<Stored>(job));
    return job.squares ? with_rule(stored, Sum<Stored, std::true_type>{})
                       : with_rule(stored, Sum<Stored, std::false_type>{});
  });
}

std::vector<bool> reduced_axes(const Value& option, int rank) {
  std::vector<bool> reduced(rank, !option.present());
  for (const int64_t axis : option.integers()) {
    require(axis >= -rank && axis < rank, "the input has ", rank, " dimensions, so it has no axis ",
            axis);
    require(!reduced[(axis + rank) % rank], "the axis ", axis, " is given twice");
    reduced[(axis + rank) % rank] = true;
  }
  return reduced;
}

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 1 && operands.outputs.size() == 1,
          "takes one tensor, and gives one");
  const Tensor& input = operands.inputs[0];
  const Tensor& output = operands.outputs[0];
  const auto is_reduced = reduced_axes(context.option("axes"), input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!is_reduced[axis]) shape.push_back(input.size(axis));
  }
  require(is_float(output.dtype()) &&
              (output.shape() == shape || (shape.empty() && output.count() == 1)),
          "the output must be floating-point, with the shape of ",
          Tensor(nullptr, input.dtype(), shape, input.memory()), ", not ", output);
  if (output.count() == 0) return in_turn({});

  std::vector<Axes::Axis> kept;
  std::vector<Axes::Axis> reduced;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t to = is_reduced[axis] ? 0 : output.stride(static_cast<int>(kept.size()));
    (is_reduced[axis] ? reduced : kept).push_back({input.size(axis), input.stride(axis), to});
  }
  const int64_t length = input.count() / output.count();
  const auto kind = context.option("kind").choice<Kind>();
  const bool is_extreme = kind == Kind::min || kind == Kind::max;
  require(length > 0 || !is_extreme, "there is no ", context.option("kind").string(),
          " of no values");
  const Reduction job{input.data(),
                      input.dtype(),
                      output.data(),
                      output.dtype(),
                      Axes::of(kept),
                      Axes::of(length > 0 ? reduced : std::vector<Axes::Axis>{{0, 1, 0}}),
                      is_extreme,
                      kind == Kind::min,
                      kind == Kind::l2,
                      kind == Kind::l2,
                      kind == Kind::mean ? static_cast<double>(length) : 1};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, job);
  }
  return plan_on_cpu(context, job);
}

}  // namespace

void add_reduce(Plugin& plugin) {
  plugin.op({"reduce",
             "Any tensor -> its shape less the axes, in any floating-point dtype.",
             {Option::choice("kind", Option::kRequired, "sum|mean|min|max|l2", "What to compute."),
              Option::integer("axes", "[]",
                              "Which to reduce; negative ones count from the end; none is all.")
                  .list()}},
            kFloatDTypes, plan);
}

}  // namespace stepwell::numerics
