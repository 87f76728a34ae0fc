#include "inspect/charts.hpp"

#include <fmt/format.h>

namespace app {
namespace {

constexpr double kWidth = 520, kHeight = 190, kLeft = 84, kBottom = 22, kTop = 8, kRight = 8;

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escaped(text));
}

// Values that span more than two decades get a logarithmic axis.
struct Axis {
  Axis(double low, double high, bool linear)
      : logarithmic(!linear && low > 0 && high > 100 * low), from(mapped(low)), to(mapped(high)) {
    const double margin = from == to ? std::max(std::fabs(from) / 2, 1e-30) : 0;
    from -= margin;
    to += margin;
  }
  double mapped(double value) const { return logarithmic ? std::log10(value) : value; }
  double y(double value) const {
    return kHeight - kBottom - (mapped(value) - from) / (to - from) * (kHeight - kBottom - kTop);
  }
  double value_at(double share) const {
    return logarithmic ? std::pow(10, from + share * (to - from)) : from + share * (to - from);
  }

  bool logarithmic;
  double from, to;
};

// From pale yellow through teal to dark blue, which leaves red to mean one thing.
std::string colour(double share) {
  return fmt::format("hsl({:.0f} 60% {:.0f}%)", 60 + 170 * share, 90 - 65 * share);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : stepwell::printable(text)) {
    safe +=
        std::string_view("<>&\"'").contains(c) ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return safe;
}

void LineChart::add(int64_t step, double value) {
  if (first_ < 0) first_ = step;
  last_ = std::max(last_, step);
  if (std::isnan(value) || step < first_) return;
  Cell& cell = buckets_.at(step - first_);
  cell = cell + Cell{value, value, value, 1};
}

std::string LineChart::svg(bool linear) const {
  Cell all;
  for (const Cell& cell : buckets_.cells) all = all + cell;
  if (all.count == 0) return "<p>No finite value.</p>";
  const Axis axis(all.low, all.high, linear);
  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img">)", kWidth, kHeight);
  for (const double share : {0.0, 1.0 / 3, 2.0 / 3, 1.0}) {
    const double y = axis.y(axis.value_at(share));
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y, kWidth - kRight);
    svg += label(kLeft - 6, y + 4, "end", fmt::format("{:.3g}", axis.value_at(share)));
  }
  svg += label(kLeft, kHeight - 4, "start", fmt::format("step {}", first_));
  if (axis.logarithmic) svg += label((kLeft + kWidth) / 2, kHeight - 4, "middle", "log scale");
  svg += label(kWidth - kRight, kHeight - 4, "end", fmt::to_string(last_));

  std::string means, highs, lows;
  for (int64_t i = 0; i < std::ssize(buckets_.cells); ++i) {
    const Cell& cell = buckets_.cells[i];
    if (cell.count == 0) continue;
    const double x = kLeft + (kWidth - kLeft - kRight) * static_cast<double>(i * buckets_.width()) /
                                 static_cast<double>(std::max<int64_t>(last_ - first_, 1));
    const auto point = [&](double value) {
      return fmt::format("{:.1f},{:.1f} ", x, axis.y(value));
    };
    means += point(cell.sum / cell.count);
    highs += point(cell.high);
    lows.insert(0, point(cell.low));
  }
  if (all.count == 1) means += means;  // A line needs two points.
  return svg +
         fmt::format(
             R"(<polygon class="band" points="{}{}"/><polyline class="line" points="{}"/></svg>)",
             highs, lows, means);
}

void HeatMap::add(const Json& row) {
  const int64_t step = row.at("step");
  if (first_ < 0) first_ = step;
  stepwell::require(step >= std::max(last_, first_) && first_ >= 0,
                    "the recorded steps are not in order");
  last_ = step;
  for (const Json& tensor : row.at("tensors")) {
    const std::string name = tensor.at("name");
    const auto [found, is_new] = row_of_.emplace(name, rows_.size());
    if (is_new) rows_.push_back({name, {}, {}});
    const double bad = number_in(tensor, "nan") + number_in(tensor, "inf");
    const double rms = number_in(tensor, "norm") / std::sqrt(number_in(tensor, "numel") - bad);
    const Cell seen{std::isnan(rms) ? 0 : rms, bad > 0};
    Row& its = rows_[found->second];
    Cell& cell = its.buckets.at(step - first_);
    cell = cell + seen;
    its.worst = its.worst + seen;
  }
}

// If there are too many: those that were ever non-finite, then the largest. They keep their order.
std::vector<const HeatMap::Row*> HeatMap::shown_rows() const {
  constexpr size_t kMostRows = 64;
  std::vector<const Row*> shown;
  shown.reserve(rows_.size());
  for (const Row& row : rows_) shown.push_back(&row);
  std::ranges::stable_sort(shown, std::greater(), [](const Row* row) {
    return std::pair(row->worst.bad, row->worst.bad ? 0 : row->worst.rms);
  });
  shown.resize(std::min(shown.size(), kMostRows));
  std::ranges::sort(shown);
  return shown;
}

std::string HeatMap::html() const {
  constexpr double kNames = 230, kCells = 840, kRow = 15, kDecades = 8;
  constexpr size_t kLongestName = 34;
  const auto shown = shown_rows();
  double top = 1e-300;
  for (const Row* row : shown) top = std::max(top, row->worst.rms);
  const double top_decade = std::ceil(std::log10(top));
  const int64_t last = last_ - first_;
  const double height = kRow * static_cast<double>(shown.size());

  std::string svg =
      fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" shape-rendering="crispEdges">)",
                  kNames + kCells, height + 20);
  double y = 0;
  for (const Row* row : shown) {
    auto buckets = row->buckets;
    buckets.at(last);  // Gives every row the same columns.
    const int64_t columns = last / buckets.width() + 1;
    const double width = kCells / static_cast<double>(columns);
    const std::string brief = row->name.size() > kLongestName
                                  ? "…" + row->name.substr(row->name.size() - kLongestName)
                                  : row->name;
    svg += "<g><title>" + escaped(row->name) + "</title>" + label(kNames - 8, y + 11, "end", brief);
    for (int64_t i = 0; i < columns; ++i) {
      const Cell& cell = buckets.cells[i];
      if (cell.rms < 0) continue;
      int64_t span = 1;  // A record stands until the next.
      while (i + span < columns && buckets.cells[i + span].rms < 0) ++span;
      const double share = std::clamp(1 + (std::log10(cell.rms) - top_decade) / kDecades, 0.0, 1.0);
      svg += fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"/>)",
                         kNames + static_cast<double>(i) * width, y,
                         width * static_cast<double>(span) + 0.1, kRow - 1,
                         cell.bad ? "#d7263d" : colour(share));
    }
    svg += "</g>";
    y += kRow;
  }
  svg += label(kNames, y + 15, "start", fmt::format("step {}", first_));
  svg += label(kNames + kCells, y + 15, "end", fmt::to_string(last_));

  std::string legend = "Root mean square:";
  for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
    legend += fmt::format(R"( <i style="background:{}"></i>1e{:.0f})", colour(share),
                          top_decade - (1 - share) * kDecades + 0.0);
  }
  legend += R"( <i style="background:#d7263d"></i>NaN or Inf.)";
  if (shown.size() < rows_.size())
    legend += fmt::format(" The worst {} of {} tensors.", shown.size(), rows_.size());
  return svg + "</svg><p class=\"legend\">" + legend + "</p>";
}

}  // namespace app
