// The pictures on a report page, as inline SVG. Their size does not depend on the run's length.
#pragma once

#include "inspect/run_reader.hpp"

namespace app {

// Text that stays text in HTML, in an element or in an attribute.
std::string escaped(std::string_view text);

// Cells over a growing range of steps. When it outgrows them, neighbours merge.
template <class Cell, size_t kMost>
class Buckets {
 public:
  Cell& at(int64_t offset) {
    for (; offset / width_ >= static_cast<int64_t>(kMost); width_ *= 2) {
      for (size_t i = 0; i < kMost; ++i) {
        cells[i] = 2 * i < kMost ? cells[2 * i] + cells[2 * i + 1] : Cell{};
      }
    }
    return cells[offset / width_];
  }
  int64_t width() const { return width_; }

  std::array<Cell, kMost> cells{};

 private:
  int64_t width_ = 1;
};

// A metric: its mean in each bucket as a line, and its range as a band, so no spike is lost.
class LineChart {
 public:
  void add(int64_t step, double value);
  std::string svg(bool linear) const;

 private:
  struct Cell {
    double low = INFINITY, high = -INFINITY, sum = 0, count = 0;
    Cell operator+(const Cell& other) const {
      return {std::min(low, other.low), std::max(high, other.high), sum + other.sum,
              count + other.count};
    }
  };

  Buckets<Cell, 512> buckets_;
  int64_t first_ = -1, last_ = 0;
};

// Tensors by steps, coloured by the root mean square of their values.
class HeatMap {
 public:
  void add(const Json& row);  // Of statistics.jsonl, in order.
  bool empty() const { return rows_.empty(); }
  std::string html() const;

 private:
  struct Cell {
    double rms = -1;  // The largest; negative if nothing was recorded.
    bool bad = false;
    Cell operator+(const Cell& other) const { return {std::max(rms, other.rms), bad || other.bad}; }
  };
  static constexpr size_t kColumns = 128;
  struct Row {
    std::string name;
    Buckets<Cell, kColumns> buckets;
    Cell worst;
  };

  std::vector<const Row*> shown_rows() const;

  std::vector<Row> rows_;
  std::map<std::string, size_t> row_of_;
  int64_t first_ = -1, last_ = 0;
};

}  // namespace app
