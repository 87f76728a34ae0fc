// The accumulator behind every statistics record.
//
// A tally spends five operations on an element and tests for nothing. A NaN, an Inf or an overflow
// shows in its sum of squares, and only then is the chunk read again, element by element.
#pragma once

#include <limits>
#include <stepwell/plugin/chunks.hpp>
#include <stepwell/plugin/vectors.hpp>

namespace stepwell::kit {

template <class Real>
SW_INLINE void tally(Real value, Real& min, Real& max, Real& sum, Real& squares, Real& zeros) {
  min = lesser(min, value);
  max = greater(max, value);
  squares = multiply_add(value, value, squares);
  sum += value;
  zeros += value == 0 ? Real{1} : Real{0};  // Exact, as chunks have fewer than 2^24 elements.
}

template <class Real>
struct Tally {
  Real min, max, sum, squares, zeros;

  SW_INLINE static Tally empty() { return {INFINITY, -INFINITY, 0, 0, 0}; }
  SW_INLINE void add(Real value) { tally(value, min, max, sum, squares, zeros); }

  SW_INLINE friend Tally operator+(const Tally& a, const Tally& b) {
    return {lesser(a.min, b.min), greater(a.max, b.max), a.sum + b.sum, a.squares + b.squares,
            a.zeros + b.zeros};
  }

  // False if a value was not finite, or if squares overflowed or lost their digits to underflow.
  SW_INLINE bool is_reliable() const {
    constexpr bool kSingle = sizeof(Real) == 4;
    constexpr auto kTiny = static_cast<Real>(kSingle ? 0x1p-90 : 0x1p-800);
    constexpr auto kHuge = static_cast<Real>(kSingle ? 0x1p127 : 0x1p800);
    return squares < kHuge && (squares > kTiny || (min == 0 && max == 0));
  }

  SW_INLINE Statistics statistics(int64_t count) const {
    return {{count, 0, 0, static_cast<int64_t>(zeros), 0, min, max, sum, squares, 0, 0, 0}};
  }
};

// Two ways to read a tensor again: by a dtype that is known only at run time, and by a type.
struct FloatValues {
  const void* data;
  DType dtype;
  SW_INLINE double operator[](int64_t i) const { return read_float(data, dtype, i); }
};

template <class Stored, class Real>
struct ValuesOf {
  const Stored* data;
  SW_INLINE double operator[](int64_t i) const { return convert<Real>(data[i]); }
};

// Writes to the flight recorder.
SW_INLINE void remember(const sw_binding& tensor, int64_t step, const Statistics& found) {
  if (tensor.history != nullptr) tensor.history[step & tensor.history_mask] = {step, found};
}

// The slow, sure way, over elements first, first + stride, ... of a chunk.
template <class Values>
SW_INLINE Statistics inspect(const Values& values, const Chunk& chunk, int first, int stride) {
  Statistics total{};
  for (int64_t i = chunk.begin + first; i < chunk.begin + chunk.count; i += stride) {
    total = total + Statistics::of(values[i], i);
  }
  return total;
}

// A tally for each vector lane of a CPU.
template <class Real>
class LaneTally {
 public:
  static constexpr int kLanes = 64 / sizeof(Real);

  LaneTally() {
    std::fill_n(min_, kLanes, INFINITY);
    std::fill_n(max_, kLanes, -INFINITY);
  }

  template <class Stored>
  void add(const Stored* values, int count) {
    const int whole = count / kLanes * kLanes;
    for (int at = 0; at < whole; at += kLanes) {
      const ReadyRun<Stored, kLanes> run(values + at, kLanes);
      SW_LANES
      for (int lane = 0; lane < kLanes; ++lane) add(lane, convert<Real>(run[lane]));
    }
    for (int lane = 0; lane < count % kLanes; ++lane) {
      add(lane, convert<Real>(values[whole + lane]));
    }
    pending_ += count;
    if (pending_ >= kMostPending) flush();
  }

  Tally<Real> total() const {
    auto all = Tally<double>::empty();
    for (int i = 0; i < kLanes; ++i) {
      all = all + Tally<double>{min_[i], max_[i], wide_sum_[i] + sum_[i],
                                wide_squares_[i] + squares_[i], zeros_[i]};
    }
    const auto narrow = [](double value) { return static_cast<Real>(value); };
    return {narrow(all.min), narrow(all.max), narrow(all.sum), narrow(all.squares),
            narrow(all.zeros)};
  }

  // The statistics of a chunk, all of whose values were added.
  template <class Values>
  Statistics finish(const Values& values, const Chunk& chunk) const {
    const Tally<Real> all = total();
    return all.is_reliable() ? all.statistics(chunk.count) : inspect(values, chunk, 0, 1);
  }

 private:
  static constexpr int kMostPending = 64 * kLanes;  // A longer run would lose digits in fp32.

  void flush() {
    SW_LANES
    for (int i = 0; i < kLanes; ++i) {
      wide_sum_[i] += sum_[i];
      wide_squares_[i] += squares_[i];
      sum_[i] = squares_[i] = 0;
    }
    pending_ = 0;
  }

  void add(int lane, Real value) {
    tally(value, min_[lane], max_[lane], sum_[lane], squares_[lane], zeros_[lane]);
  }

  Real min_[kLanes], max_[kLanes], sum_[kLanes] = {}, squares_[kLanes] = {}, zeros_[kLanes] = {};
  double wide_sum_[kLanes] = {}, wide_squares_[kLanes] = {};
  int pending_ = 0;
};

}  // namespace stepwell::kit
