#include "masses.hpp"

#include <numeric>
#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {
namespace {

template <class Stored>
void sum_slab(const Masses& masses, int64_t index) {
  using Real = RealFor<Stored>;
  const Rows& rows = masses.draws.weights;
  const int length = rows.slab_length(index % rows.slabs);
  const ReadyRun<Stored, kSlab> weights(
      rows.row<Stored>(index / rows.slabs) + index % rows.slabs * kSlab, length);
  typename Format<Real>::Bits largest = 0;
  for (int i = 0; i < length; ++i)
    largest = greater(largest, Format<Real>::bits(convert<Real>(weights[i])));
  Slab& slab = masses.slabs[index] = {0, Format<Real>::lifted(largest).exponent};
  if (!Format<Real>::is_valid(slab.exponent)) return;

  const MassScale<Real> scale(slab.exponent);
  const int groups = 1 << masses.group_bits;
  uint64_t* sums = masses.group_sums + index * groups;
  const int used = ceil_div(length, kGroup);
  uint64_t each[kSlab];
  std::fill_n(each + (used - 1) * kGroup, kGroup, 0);
  SW_LANES
  for (int i = 0; i < length; ++i) each[i] = scale(convert<Real>(weights[i]));
  uint64_t sum = 0;
  for (int group = 0; group < used; ++group)
    sums[group] = sum += std::reduce(each + group * kGroup, each + (group + 1) * kGroup);
  std::fill(sums + used, sums + groups, sum);
  slab.mass = sum;
  if (masses.group_guides == nullptr || sum == 0) return;
  Guide<uint16_t> guide{};
  for (int i = 0; i < groups; ++i) {
    masses.group_guides[index * groups + i] = guide =
        Guide<uint16_t>::make(sums, groups, i, masses.group_bits, guide.high);
  }
}

template <class Real>
void sum_row(const Masses& masses, int64_t row) {
  const int64_t count = masses.draws.weights.slabs;
  const Slab* slabs = masses.slabs + row * count;
  uint64_t* sums = masses.slab_sums + row * count;
  uint32_t exponent = 0;
  for (int64_t i = 0; i < count; ++i) exponent = greater(exponent, slabs[i].exponent);
  const bool valid = Format<Real>::is_valid(exponent);
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; ++i)
    sums[i] = sum += valid ? masses.in_row_units(slabs[i], exponent) : 0;
  if (sum == 0) return masses.draws.refuse(row, valid);
  for (uint32_t i = 0; i < 1U << masses.slab_bits; ++i) {
    masses.slab_guides[(row << masses.slab_bits) + i] =
        Guide<uint32_t>::make(sums, count, i, masses.slab_bits);
  }
}

// With zeros past the row's end, which is `left` weights away.
template <class Stored>
void read_group(const Stored* weights, int64_t left, RealFor<Stored>* group) {
  if (left >= kGroup) return convert_run(weights, group, kGroup);
  std::fill_n(group, kGroup, 0);
  convert_run(weights, group, static_cast<int>(left));
}

// In phases, so that the cache misses of a batch of draws overlap.
template <class Stored>
void draw_range(const Masses& masses, const Generator& generator, int64_t begin, int64_t end) {
  constexpr int64_t kBatch = 64;
  const Draws& draws = masses.draws;
  for (int64_t count = 0; begin < end; begin += count) {
    const int64_t row = begin / draws.per_row;
    count = std::min({kBatch, end - begin, (row + 1) * draws.per_row - begin});
    const Stored* weights = draws.weights.row<Stored>(row);
    const uint64_t total = masses.row_total(row);
    if (total == 0) {
      for (int64_t i = 0; i < count; ++i) draws.output.set(begin + i, 0);
      continue;
    }
    uint32_t words[4 * kBatch];
    generator.fill(begin, static_cast<int>(count), words);
    Masses::Approach approaches[kBatch];
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t* own = words + 4 * i;
      approaches[i] = masses.approach(row, total, {{own[0], own[1], own[2], own[3]}});
      __builtin_prefetch(approaches[i].sums + approaches[i].near.low);
    }
    Masses::Landing landings[kBatch];
    for (int64_t i = 0; i < count; ++i) {
      landings[i] = approaches[i].land();
      __builtin_prefetch(weights + landings[i].first);
    }
    RealFor<Stored> groups[kBatch][kGroup];
    for (int64_t i = 0; i < count; ++i)
      read_group(weights + landings[i].first, draws.weights.categories - landings[i].first,
                 groups[i]);
    int places[kBatch];
    SW_LANES
    for (int64_t i = 0; i < count; ++i)
      places[i] = Masses::place_in(groups[i], landings[i].exponent, landings[i].target);
    for (int64_t i = 0; i < count; ++i) draws.output.set(begin + i, landings[i].first + places[i]);
  }
}

template <class Stored>
Task plan_on_cpu(const Context& context, const Masses& masses) {
  constexpr int64_t kRowsPerPiece = 1024;
  constexpr int64_t kDrawsPerPiece = 2048;
  return [=](Stream) {
    const Draws& draws = masses.draws;
    const Rows& rows = draws.weights;
    if (draws.is_halted()) return;
    const Generator generator = next_call(draws.random);
    parallel_each(context, rows.count * rows.slabs, ceil_div<int64_t>(kSlab, rows.categories),
                  [&](int64_t slab) { sum_slab<Stored>(masses, slab); });
    parallel_each(context, rows.count, kRowsPerPiece,
                  [&](int64_t row) { sum_row<RealFor<Stored>>(masses, row); });
    parallel_ranges(
        context, rows.count * draws.per_row, kDrawsPerPiece,
        [&](int64_t begin, int64_t end) { draw_range<Stored>(masses, generator, begin, end); });
  };
}

}  // namespace

void allocate_search_tables(const Context& context, Masses& masses) {
  constexpr int64_t kWeightsPerDrawThatPays = 4;
  const Rows& rows = masses.draws.weights;
  const int64_t groups = rows.count * rows.slabs << masses.group_bits;
  masses.slab_sums = context.allocate<uint64_t>(rows.count * rows.slabs);
  masses.slab_guides = context.allocate<Guide<uint32_t>>(rows.count << masses.slab_bits);
  masses.group_sums = context.allocate<uint64_t>(groups);
  if (masses.draws.per_row * kWeightsPerDrawThatPays >= rows.categories)
    masses.group_guides = context.allocate<Guide<uint16_t>>(groups);
}

Task plan_with_replacement(const Context& context, const Draws& draws) {
  const Rows& rows = draws.weights;
  Masses masses{draws,
                bits_for(ceil_div(rows.slab_length(0), kGroup)),
                bits_for(rows.slabs),
                context.allocate<Slab>(rows.count * rows.slabs),
                nullptr,
                nullptr,
                nullptr,
                nullptr};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, masses);
  }
  allocate_search_tables(context, masses);
  return visit_float(rows.dtype,
                     [&]<class Stored>(Stored) { return plan_on_cpu<Stored>(context, masses); });
}

}  // namespace stepwell::sampling
