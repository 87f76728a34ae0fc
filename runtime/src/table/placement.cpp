#include "table/placement.hpp"

#include <boost/algorithm/string.hpp>
#include <charconv>
#include <numeric>

#include "session.hpp"

namespace stepwell::detail {
namespace {

constexpr int kGroupRows = 64;

void require_on_host(const Tensor& tensor, const char* what) {
  require((tensor.memory() == Memory::host || tensor.memory() == Memory::pinned) &&
              (tensor.data() != nullptr || tensor.count() == 0),
          "make_table needs ", what, " in host memory");
}

// `auto` takes the whole table if that leaves the model a quarter of what is free, or else half.
int64_t configured_budget(Session& session, int64_t table_bytes) {
  static const std::map<std::string, double> kUnits = {
      {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  const std::string text = boost::to_lower_copy(session.settings["tables.gpu_memory"].string());
  if (text == "auto") {
    const int64_t free = session.backend->free_bytes();
    return table_bytes <= free / 4 * 3 ? table_bytes : free / 2;
  }
  double number = -1;
  const char* rest = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const auto unit = kUnits.find(boost::trim_copy(std::string(rest)));
  require(number >= 0 && unit != kUnits.end(), session.settings.entry("tables.gpu_memory").place,
          ": 'tables.gpu_memory' must be auto, or a size such as 0, 500MB or 4GiB");
  return static_cast<int64_t>(std::min(number * unit->second, 0x1p62));
}

std::vector<ShardPlan> plan_shards(Session& session, const Tensor& rows, int64_t budget) {
  const int64_t row_bytes = std::max<int64_t>(rows.count(1) * width_of(rows.dtype()), 1);
  std::vector<Device> gpus = {session.backend->device};
  for (const int64_t peer : session.settings["tables.peers"].integers()) {
    if (gpus[0].is_cuda()) gpus.push_back({DeviceKind::cuda, static_cast<int>(peer)});
  }
  std::vector<ShardPlan> plans;
  int64_t left = rows.size(0);
  for (const Device gpu : gpus) {
    const int64_t taken = std::min(left, budget / row_bytes);
    if (taken > 0) plans.push_back({taken, gpu});
    left -= taken;
  }
  if (left > 0 || plans.empty()) plans.push_back({left, Device{}});
  return plans;
}

std::vector<double> read_heat(const Placement& placement, int64_t rows) {
  require(!placement.counts || !placement.offsets, "make_table takes counts or offsets, not both");
  if (!placement.counts && !placement.offsets) return {};
  const Tensor& given = placement.counts ? *placement.counts : *placement.offsets;
  const char* what = placement.counts ? "the counts" : "the offsets";
  const int64_t size = rows + (placement.counts ? 0 : 1);
  require_on_host(given, what);
  require(given.shape() == Shape{size} && given.is_contiguous(), "for ", rows, " rows, ", what,
          " must be a contiguous [", size, "], not ", given);
  std::vector<double> heat(size);
  convert_array(given.data(), given.dtype(), heat.data(), DType::f64, size);
  if (placement.offsets) {
    std::adjacent_difference(heat.begin(), heat.end(), heat.begin());
    heat.erase(heat.begin());
  }
  const auto bad = std::ranges::find_if(heat, [](double value) { return !(value >= 0); });
  require(bad == heat.end(), what, " give row ", bad - heat.begin(), " a negative or NaN count");
  return heat;
}

// Of rows that are equally hot, the first win.
std::vector<sw_row_group> choose_hot(const std::vector<double>& heat, int64_t hot_rows) {
  std::vector<double> ranked = heat;
  std::ranges::nth_element(ranked, ranked.begin() + hot_rows - 1, std::greater{});
  const double bar = ranked[hot_rows - 1];
  int64_t ties = std::count(ranked.begin(), ranked.begin() + hot_rows, bar);
  std::vector<sw_row_group> groups;
  int64_t chosen = 0;
  for (size_t row = 0; row < heat.size(); ++row) {
    if (row % kGroupRows == 0) groups.push_back({0, chosen});
    if (heat[row] < bar || (heat[row] == bar && ties-- <= 0)) continue;
    groups.back().hot |= uint64_t{1} << row % kGroupRows;
    ++chosen;
  }
  return groups;
}

// Reads an array's rows in the order of the shards: the hot ones, and then the others.
class RowReader {
 public:
  RowReader(const Tensor& rows, const std::vector<sw_row_group>& groups)
      : rows_(rows), groups_(groups), wants_hot_(!groups.empty()) {}

  void read(char* to, int64_t count) {
    const int64_t width = width_of(rows_.dtype());
    const int64_t bytes = rows_.count(1) * width;
    for (; count > 0; ++row_) {
      if (row_ == rows_.size(0)) row_ = 0, wants_hot_ = false;
      if (is_hot() != wants_hot_) continue;
      to = std::copy_n(rows_.data<char>() + row_ * rows_.stride(0) * width, bytes, to);
      --count;
    }
  }

 private:
  bool is_hot() const {
    return !groups_.empty() && (groups_[row_ / kGroupRows].hot >> row_ % kGroupRows & 1) != 0;
  }

  const Tensor& rows_;
  const std::vector<sw_row_group>& groups_;
  int64_t row_ = 0;
  bool wants_hot_;
};

void fill_on_gpu(Backend& backend, const Tensor& shard, RowReader& reader) {
  constexpr int64_t kPieceBytes = 8 << 20;
  const auto piece_rows = static_cast<int64_t>(kPieceBytes / (shard.rows(0, 1).bytes() + 1) + 1);
  const Owned staging =
      backend.allocate_mapped(shard.rows(0, std::min(piece_rows, shard.size(0))).bytes() + 1);
  for (int64_t first = 0; first < shard.size(0); first += piece_rows) {
    const Tensor piece = shard.rows(first, std::min(first + piece_rows, shard.size(0)));
    reader.read(static_cast<char*>(staging.get()), piece.size(0));
    backend.copy_now(piece.data(), staging.get(), piece.bytes());
  }
}

}  // namespace

std::shared_ptr<Shards> place_rows(Session& session, const Tensor& rows,
                                   const Placement& placement) {
  require_on_host(rows, "the rows");
  require(rows.rank() > 0 && rows.is_contiguous(1), "make_table needs contiguous rows, not ", rows);
  const int64_t budget = placement.gpu_bytes
                             ? *placement.gpu_bytes
                             : configured_budget(session, static_cast<int64_t>(rows.bytes()));
  require(budget >= 0, "a table's GPU budget cannot be ", budget);
  const auto plans = plan_shards(session, rows, budget);
  const auto heat = read_heat(placement, rows.size(0));

  // Peers are alike, so a table that the GPUs hold whole puts only this GPU's rows first.
  const bool spills = plans.size() > 1 && !plans.back().device.is_cuda();
  const int64_t hot_rows = spills ? rows.size(0) - plans.back().rows : plans[0].rows;
  const bool reorders = plans.size() > 1 && !heat.empty();
  const auto groups = reorders ? choose_hot(heat, hot_rows) : std::vector<sw_row_group>();

  const Shape shape = rows.shape();
  auto table = std::make_shared<Shards>(session.backend, rows.dtype(),
                                        Shape(shape.begin() + 1, shape.end()));
  RowReader reader(rows, groups);
  for (const ShardPlan& plan : plans) {
    const Tensor shard = table->add_new(plan);
    plan.device.is_cuda() ? fill_on_gpu(*session.backend, shard, reader)
                          : reader.read(shard.data<char>(), plan.rows);
  }
  if (reorders) table->add_groups(groups, hot_rows);
  return table;
}

}  // namespace stepwell::detail
