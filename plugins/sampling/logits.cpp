#include "logits.hpp"

#include <bit>
#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {
namespace {

void cut_row(const Filter& filter, float* weights, Place* undecided) {
  const int64_t categories = filter.source.categories;
  uint64_t bins[kBins] = {};
  for (int64_t i = 0; i < categories; ++i) {
    if (weights[i] > 0) bins[Filter::bin(weights[i])] += filter.measure(weights[i]);
  }
  uint64_t rest = filter.goal_for(std::accumulate(bins, bins + kBins, uint64_t{0}));
  int boundary = 0;
  for (; bins[boundary] < rest; ++boundary) rest -= bins[boundary];

  Place* end = undecided;
  for (int64_t i = 0; i < categories; ++i) {
    const int bin = Filter::bin(weights[i]);
    if (bin == boundary) *end++ = place_of(weights[i], i);
    weights[i] = bin < boundary ? filter.kept(weights[i]) : 0;
  }
  std::sort(undecided, end, std::greater());
  uint64_t before = 0;
  for (const Place* place = undecided; place != end && before < rest;
       before += filter.measure(weight_of(*place++))) {
    weights[category_of(*place)] = filter.kept(weight_of(*place));
  }
}

template <class Stored>
void filter_row(const Filter filter, int64_t row) {
  const int64_t categories = filter.source.categories;
  const Stored* values = filter.source.row<Stored>(row);
  float* weights = filter.weights + row * categories;
  const float peak = filter.peak(row);
  const bool cuts = filter.cut != Filter::Cut::none;
  SW_LANES
  for (int64_t i = 0; i < categories; ++i) {
    const float weight = filter.weight(convert<float>(values[i]), peak);
    weights[i] = cuts ? weight : filter.kept(weight);
  }
  if (cuts) cut_row(filter, weights, filter.undecided + row * categories);
}

Task plan_filter(const Context& context, const Filter& filter) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, filter);
  }
  return visit_float(filter.source.dtype, [&]<class Stored>(Stored) -> Task {
    return [=](Stream) {
      parallel_each(context, filter.source.count,
                    ceil_div<int64_t>(kSlab, filter.source.categories),
                    [&](int64_t row) { filter_row<Stored>(filter, row); });
    };
  });
}

}  // namespace

Task plan_weights_from_logits(const Context& context, const Tensor& logits, const Tensor& weights) {
  constexpr int kMostMassBits = 36;  // A slab's masses then add up in two halves of 32 bits.
  const Rows rows(logits);
  const Tensor peaks = context.allocate(DType::f32, {rows.count});
  std::vector<Task> tasks = {context.plan("reduce", {{logits}, {peaks}}, "{kind: max, axes: 1}")};

  std::vector<std::pair<Filter::Cut, double>> cuts;
  const int64_t top_k = context.option("top_k").integer();
  const double top_p = context.option("top_p").number();
  if (top_k > 0 && top_k < rows.categories) cuts.emplace_back(Filter::Cut::count, top_k);
  if (top_p < 1) cuts.emplace_back(Filter::Cut::mass, top_p);
  require(cuts.empty() || rows.categories <= UINT32_MAX,
          "top_k and top_p take fewer than 2^32 categories");
  const int64_t cut_rows = cuts.empty() ? 0 : rows.count;
  if (cuts.empty()) cuts.emplace_back(Filter::Cut::none, 0);

  const int mass_bits = lesser(
      kMostMassBits, 62 - static_cast<int>(std::bit_width(static_cast<uint64_t>(rows.categories))));
  Filter filter{rows,
                peaks.data<float>(),
                static_cast<float>(std::numbers::log2e / context.option("temperature").number()),
                weights.data<float>(),
                0,
                Filter::Cut::none,
                0,
                Format<float>::power_of_two(mass_bits),
                context.allocate<unsigned long long>(cut_rows * kBins),
                context.allocate<Place>(cut_rows * rows.categories),
                context.allocate<Filter::Boundary>(cut_rows)};
  for (const auto& cut : cuts) {
    std::tie(filter.cut, filter.goal) = cut;
    if (&cut == &cuts.back()) filter.least = static_cast<float>(context.option("min_p").number());
    tasks.push_back(plan_filter(context, filter));
    filter.source = Rows(weights);  // A second cut works on what the first left, in place.
    filter.peaks = nullptr;
  }
  return in_turn(tasks);
}

}  // namespace stepwell::sampling
