#pragma once

#include "race.hpp"
#include "rows.cuh"

namespace stepwell::sampling {

inline constexpr int64_t kResidentWarps = 64;  // On a multiprocessor.

// Which keys of a row still run.
struct Heat {
  uint32_t least_key;
  int64_t runners;  // Zero if the row is refused.
  unsigned long long gathered;
};

struct LongRace {
  Race race;
  Pieces pieces;
  uint32_t* keys;              // Each row is padded to whole quads.
  unsigned long long* counts;  // [rows, kOctaves], zero between calls.
  Heat* heats;
  Runner* runners;
  int64_t capacity;

  __device__ int64_t count(int64_t row) const { return min(heats[row].runners, capacity); }
};

// Writes the draws, which are the first of each row's runners.
Task plan_order(const Context& context, const LongRace& job);

}  // namespace stepwell::sampling
