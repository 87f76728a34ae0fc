#include "race.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::sampling {
namespace {

template <class Stored>
void make_keys(const Race& race, const Generator& generator, int64_t slab, uint32_t* all_keys) {
  const Rows& rows = race.draws.weights;
  const int64_t row = slab / rows.slabs;
  const int64_t first = slab % rows.slabs * kSlab;
  const int length = rows.slab_length(slab % rows.slabs);
  const Stored* weights = rows.row<Stored>(row) + first;
  uint32_t* keys = all_keys + row * rows.categories + first;
  const auto key = [&](int i, float time) {
    return key_of(convert<RealFor<Stored>>(weights[i]), time);
  };

  uint32_t words[kSlab];
  generator.fill(race.counter(row, first), ceil_div(length, 4), words);
  SW_LANES
  for (int i = 0; i < length; ++i) keys[i] = key(i, exponential(words[i]));
  for (int i = 0; i < length; ++i) {
    if (words[i] < Race::kEarly)
      keys[i] = key(i, race.refined_time(generator, row, first + i, words[i]));
  }
}

// Runners gather until there are twice as many as needed; then the slower half sets a bar.
void finish_row(const Draws& draws, int64_t row, const uint32_t* keys, Runner* runners,
                int64_t capacity) {
  const auto beats = [](const Runner& a, const Runner& b) { return a.beats(b); };
  const int64_t wanted = draws.per_row;
  uint32_t bar = kNeverDrawn;
  int64_t count = 0;
  for (int64_t category = 0; category < draws.weights.categories; ++category) {
    if (keys[category] <= bar) continue;
    runners[count++] = {keys[category], category};
    if (count < capacity) continue;
    std::nth_element(runners, runners + wanted - 1, runners + count, beats);
    bar = runners[wanted - 1].key;
    count = wanted;
  }
  std::nth_element(runners, runners + lesser(wanted, count), runners + count, beats);
  std::sort(runners, runners + lesser(wanted, count), beats);
  const bool valid = count == 0 || runners[0].key != kInvalid;
  const bool refused = !valid || count < wanted;
  if (refused) draws.refuse(row, valid);
  for (int64_t i = 0; i < wanted; ++i)
    draws.output.set(row * wanted + i, refused ? 0 : runners[i].category);
}

}  // namespace

Task plan_distinct(const Context& context, const Draws& draws) {
  const Rows& rows = draws.weights;
  const Race race{draws, ceil_div(rows.categories, 4)};
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, race);
  }
  const int64_t capacity = lesser(2 * draws.per_row, rows.categories);
  auto* keys = context.allocate<uint32_t>(rows.count * rows.categories);
  auto* runners = context.allocate<Runner>(rows.count * capacity);
  return visit_float(rows.dtype, [&]<class Stored>(Stored) -> Task {
    return [=](Stream) {
      if (draws.is_halted()) return;
      const Generator generator = next_call(draws.random);
      const int64_t grain = ceil_div<int64_t>(kSlab, rows.categories);
      parallel_each(context, rows.count * rows.slabs, grain,
                    [&](int64_t slab) { make_keys<Stored>(race, generator, slab, keys); });
      parallel_each(context, rows.count, grain, [&](int64_t row) {
        finish_row(draws, row, keys + row * rows.categories, runners + row * capacity, capacity);
      });
    };
  });
}

}  // namespace stepwell::sampling
