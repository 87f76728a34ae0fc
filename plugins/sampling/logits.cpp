#include "logits.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {
namespace {

Place find_last(const Cut& cut, int64_t row, const float* weights) {
  const int64_t categories = cut.source.categories;
  uint64_t bins[kBins] = {};
  for (int64_t i = 0; i < categories; ++i) {
    if (weights[i] > 0) bins[Cut::bin(weights[i])] += cut.units(weights[i]);
  }
  for (int bin = 0; bin < kBins; ++bin) bins[bin] <<= cut.shift(bin);
  uint64_t rest = cut.goal_for(std::accumulate(bins, bins + kBins, uint64_t{0}));
  if (rest == 0) return 0;
  int boundary = 0;
  for (; bins[boundary] < rest; ++boundary) rest -= bins[boundary];

  Place* place = cut.undecided + row * categories;
  Place* end = place;
  for (int64_t i = 0; i < categories; ++i) {
    if (Cut::bin(weights[i]) == boundary) *end++ = place_of(weights[i], i);
  }
  std::sort(place, end, std::greater());
  for (; cut.measure(*place) < rest; ++place) rest -= cut.measure(*place);
  return *place;
}

// Writes each row's weights to `all`, and then calls use(row, its weights).
template <class Use>
Task sift_on_cpu(const Context& context, const Rows& rows, float* all, Use use) {
  return visit_float(rows.dtype, [&]<class Stored>(Stored) -> Task {
    const auto sift_row = [=](int64_t row) {
      const Stored* logits = rows.row<Stored>(row);
      const int64_t categories = rows.categories;
      float* weights = all + row * categories;
      const RowSieve sieve = rows.sieve.of_row(row);
      SW_LANES
      for (int64_t i = 0; i < categories; ++i) weights[i] = sieve(convert<float>(logits[i]), i);
      use(row, weights);
    };
    return [=](Stream) {
      parallel_each(context, rows.count, ceil_div<int64_t>(kSlab, rows.categories), sift_row);
    };
  });
}

Task plan_cut(const Context& context, const Cut& cut, float* scratch) {
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, cut);
  }
  return sift_on_cpu(context, cut.source, scratch, [cut](int64_t row, const float* weights) {
    cut.lasts[row] = find_last(cut, row, weights);
  });
}

}  // namespace

Task plan_logits(const Context& context, const Tensor& logits, Rows& rows) {
  constexpr int kMostMassBits = 36;  // Smaller weights cost no atomics.
  const Tensor peaks = context.allocate(DType::f32, {rows.count});
  const Tensor copy = context.on_cuda() ? Tensor() : context.allocate(DType::f32, logits.shape());
  rows.sieve = {peaks.data<float>(),
                static_cast<float>(std::numbers::log2e / context.option("temperature").number())};
  std::vector<Task> tasks = {context.plan("reduce", {{logits}, {peaks}}, "{kind: max, axes: 1}")};

  Place* undecided = nullptr;
  const auto add_cut = [&](bool counts, double goal) {
    require(rows.categories <= UINT32_MAX, "top_k and top_p take fewer than 2^32 categories");
    if (undecided == nullptr) undecided = context.allocate<Place>(logits.count());
    const int mass_bits = lesser(kMostMassBits, 62 - bits_for(rows.categories));
    const Cut cut{rows,      counts,
                  goal,      counts ? 127 : mass_bits + 1 - Cut::kDigits,
                  undecided, context.allocate<Place>(rows.count)};
    tasks.push_back(plan_cut(context, cut, copy.data<float>()));
    rows.sieve.lasts = cut.lasts;
  };
  const int64_t top_k = context.option("top_k").integer();
  const double top_p = context.option("top_p").number();
  if (top_k > 0 && top_k < rows.categories) add_cut(true, static_cast<double>(top_k));
  if (top_p < 1) add_cut(false, top_p);
  const float min_p = std::fabs(static_cast<float>(context.option("min_p").number()));  // Not -0.
  rows.sieve.least = place_of(min_p, UINT32_MAX);

  if (!context.on_cuda()) {
    tasks.push_back(sift_on_cpu(context, rows, copy.data<float>(), [](int64_t, const float*) {}));
    rows = Rows(copy);
  }
  return in_turn(tasks);
}

}  // namespace stepwell::sampling
