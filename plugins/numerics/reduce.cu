// Chooses a reduction's kernel, and sizes its grid.
#include <bit>
#include <numeric>
#include <utility>

#include "reduce_kernels.cuh"

namespace stepwell::numerics {
namespace {

constexpr int64_t kLongestShortRowBytes = 512;
// Splitting further than this would leave threads less to load than their totals cost to merge.
constexpr int64_t kLeastLoadsPerThread = kReduceLoads;
// A second launch costs more than this many loads in each thread.
constexpr int64_t kMostLoadsUnsplit = 4 * kReduceLoads;
// Up to here, one launch that reads single elements beats two that read vectors.
constexpr int64_t kFewElements = 1 << 16;

int64_t vector_size(const Reduction& job) { return kVectorBytes / width_of(job.input_dtype); }
int32_t power_of_two_in(int64_t count, int64_t most) {
  return static_cast<int32_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, most))));
}

template <class Kernel>
int64_t resident_blocks(const Context& context, Kernel kernel) {
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, kReduceThreads, 0));
  return int64_t{each} * context.multiprocessors();
}

template <class Stored, class Rule>
Task plan_along(const Context& context, Reduction job, Rule rule) {
  constexpr int64_t kWaves = 8;  // Short of this, the last blocks would run on a half-empty chip.
  const auto kernel = along_kernel<Stored, Rule>;
  const Axes::Axis run = job.reduced.inner();
  const Axes runs = job.reduced.outer();
  const int64_t outputs = job.kept.count();
  const int64_t loads_per_run = run.from == 1 ? ceil_div(run.size, vector_size(job)) : run.size;
  const int64_t loads = loads_per_run * runs.count();

  int32_t lanes = power_of_two_in(loads / kReduceLoads, kReduceThreads);
  const int64_t resident = resident_blocks(context, kernel);
  // With outputs to spare, a warp for each has longer runs and no barrier.
  const int64_t threads = resident * kReduceThreads;
  if (lanes < kReduceThreads || outputs * kWarp >= kWaves * threads)
    lanes = std::min(lanes, std::max(kWarp, power_of_two_in(threads / outputs, lanes)));
  const int64_t groups = ceil_div(outputs * lanes, kReduceThreads);
  const int32_t splits = loads <= lanes * kMostLoadsUnsplit
                             ? 1
                             : power_of_two_in(loads / (lanes * kLeastLoadsPerThread),
                                               ceil_div(kWaves * resident, groups));
  // A run is shared by at least as many threads as the runs cannot keep busy.
  const int32_t team = lanes * splits;
  const int32_t sharing = std::max(power_of_two_in(loads_per_run / kReduceLoads, team),
                                   team / power_of_two_in(runs.count(), team));

  const Task finish =
      splits > 1 ? plan_on_cuda(context, job.hand_over_splits(context, splits)) : in_turn({});
  const Along along{job,          runs,     outputs,
                    runs.count(), run.size, run.from,
                    lanes,        splits,   std::countr_zero(static_cast<uint32_t>(sharing))};
  return in_turn({launcher(kernel, groups * splits, kReduceThreads, along, rule), finish});
}

bool has_short_rows(const Reduction& job) {
  const Axes::Axis row = job.reduced.inner();
  return job.reduced.rank == 1 && job.kept.rank == 1 && row.from == 1 && row.size > 0 &&
         row.size * width_of(job.input_dtype) <= kLongestShortRowBytes &&
         job.kept.inner().from == row.size;
}

template <class Stored, class Rule>
Task plan_short_rows(const Context& context, const Reduction& job, Rule rule) {
  const auto kernel = short_rows_kernel<Stored, Rule>;
  const int64_t length = job.reduced.count(), rows = job.kept.count();
  const int32_t fit = kTileBytes / (length * sizeof(Stored));
  // Whole rounds of the block's teams, which also keeps every tile aligned. Few rows are spread
  // over the chip.
  const int32_t teams = power_of_two_in(fit, kReduceThreads);
  const int32_t rounds =
      std::min<int64_t>(fit / teams, ceil_div(rows, teams * resident_blocks(context, kernel)));
  const ShortRows plan{job, rows, static_cast<int32_t>(length), rounds * teams,
                       kReduceThreads / teams};
  return launcher(kernel, ceil_div(rows, plan.rows_per_tile), kReduceThreads, plan, rule);
}

int64_t blocks_for_whole_columns(const Reduction& job) {
  return ceil_div(job.kept.count(), vector_size(job) * kReduceThreads);
}

bool suits_whole_columns(const Context& context, const Reduction& job) {
  constexpr int64_t kMostRows = 128;  // With more, merging costs little beside the loads.
  const bool fills_chip = blocks_for_whole_columns(job) >= 2 * context.multiprocessors();
  return job.kept.rank == 1 && job.reduced.rank <= 1 &&
         job.reduced.count() <= (fills_chip ? kMostRows : kMostLoadsUnsplit);
}

template <class Stored, class Rule>
Task plan_whole_columns(const Reduction& job, Rule rule) {
  return launcher(whole_columns_kernel<Stored, Rule>, blocks_for_whole_columns(job), kReduceThreads,
                  WholeColumns{job, job.reduced.inner(), job.kept.inner()}, rule);
}

// How many contiguous rows to read as one, so that it is whole vectors; better, whole warps of
// them.
int64_t fold_for(const Reduction& job) {
  constexpr int64_t kLeastFoldedRows = 64;
  const int64_t columns = job.kept.inner().size;
  if (job.reduced.rank != 1 || job.reduced.inner().from != columns ||
      job.kept.rank > SW_MAX_RANK - 2)
    return 1;
  for (const int64_t width : {kWarp * vector_size(job), vector_size(job)}) {
    const int64_t fold = width / std::gcd(width, columns);
    if (job.reduced.count() >= kLeastFoldedRows * fold &&
        (width == vector_size(job) || columns < 2 * width))
      return fold;
  }
  return 1;
}

template <class Stored, class Rule>
Task plan_across(const Context& context, Reduction job, Rule rule) {
  const auto kernel = across_kernel<Stored, Rule>;
  const Axes::Axis inner = job.kept.inner();
  const int64_t fold = fold_for(job), length = job.reduced.count();
  Across across{job, job.kept.outer(), job.kept.count() * fold, inner.size * fold, inner.to};
  across.vectors = ceil_div(across.columns, vector_size(job));
  across.owners = across.vectors * across.planes.count();
  across.rows = ceil_div(length, fold);
  across.last_row_columns = (length - (across.rows - 1) * fold) * inner.size;

  // Many rows give each owner several threads; few owners must. With owners enough to fill the
  // chip, it pays only if each thread is left with far more to load than to merge.
  const int64_t resident = resident_blocks(context, kernel);
  const bool fills_chip = across.owners >= resident * kReduceThreads;
  const int32_t depth =
      power_of_two_in(across.rows / (fills_chip ? 2 * kMostLoadsUnsplit : kReduceLoads),
                      std::max<int64_t>(kReduceThreads / kWarp, kReduceThreads / across.owners));
  across.lanes = kReduceThreads / depth;
  const int64_t groups = ceil_div(across.owners, across.lanes);
  across.splits = across.rows <= depth * kMostLoadsUnsplit
                      ? 1
                      : std::max<int64_t>(1, std::min(across.rows / (depth * kLeastLoadsPerThread),
                                                      resident / groups));

  Task finish = in_turn({});
  if (across.splits > 1 || fold > 1) {
    // Partials are [splits, planes, fold, columns].
    std::vector<Axes::Axis> kept = {{inner.size, 1, inner.to}};
    for (int64_t i = 0, stride = across.columns; i < across.planes.rank;
         stride *= across.planes.at[i++].size) {
      kept.push_back(
          {across.planes.at[i].size, stride, std::exchange(across.planes.at[i].to, stride)});
    }
    across.column_stride = 1;
    finish = plan_on_cuda(
        context, across.job.hand_over(
                     context.allocate<double>(across.splits * across.outputs), Axes::of(kept),
                     Axes::of({{fold, inner.size, 0}, {across.splits, across.outputs, 0}})));
  }
  if (fold > 1) across.job.reduced = Axes::of({{across.rows, across.columns, 0}});

  int64_t strides = 0;
  for (const Axes& axes : {across.planes, across.job.reduced}) {
    for (const Axes::Axis& axis : axes.list()) strides |= axis.from;
  }
  across.aligned = are_vector_aligned(job.input) && strides % vector_size(job) == 0;
  return in_turn({launcher(kernel, groups * across.splits, kReduceThreads, across, rule), finish});
}

}  // namespace

Task plan_on_cuda(const Context& context, Reduction job) {
  const auto with_rule = [&]<class Stored>(Stored, auto rule) {
    if (has_short_rows(job)) return plan_short_rows<Stored>(context, job, rule);
    const bool keeps_innermost = job.kept.rank > 0 && job.kept.inner().from == 1 &&
                                 job.kept.count() * job.reduced.count() > kFewElements;
    if (!keeps_innermost) return plan_along<Stored>(context, job, rule);
    return suits_whole_columns(context, job) ? plan_whole_columns<Stored>(job, rule)
                                             : plan_across<Stored>(context, job, rule);
  };
  return visit_float(job.input_dtype, [&]<class Stored>(Stored stored) {
    return job.is_extreme ? with_rule(stored, Extreme<RealFor<Stored>>(job))
                          : with_rule(stored, Sum<>{job.squares});
  });
}

}  // namespace stepwell::numerics
