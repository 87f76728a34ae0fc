#include "reports/reports.hpp"

#include <atomic>
#include <bit>
#include <boost/algorithm/string/replace.hpp>
#include <stepwell/record.hpp>

#include "support/log.hpp"

namespace stepwell::detail {
namespace {

constexpr const char* kGradNorm = "grad_norm";
constexpr const char* kLossScale = "loss_scale";

std::optional<sw_record> arrived(sw_record& slot, uint64_t position) {
  SealedRecord copy{};
  for (int i = 0; i < SealedRecord::kWords; ++i) {
    copy.words[i] =
        std::atomic_ref(reinterpret_cast<uint64_t*>(&slot)[i]).load(std::memory_order_acquire);
  }
  const auto record = bit_cast<sw_record>(copy);
  return SealedRecord::of(record, position).words[0] == copy.words[0] ? std::optional(record)
                                                                      : std::nullopt;
}

// The coordinates of the element that is `offset` into a dense tensor's memory.
std::string coordinates(const Tensor& tensor, int64_t offset) {
  std::string text;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t index =
        tensor.size(axis) > 1 ? offset / tensor.stride(axis) % tensor.size(axis) : 0;
    text += concat(axis > 0 ? ", " : "", index);
  }
  return "[" + text + "]";
}

}  // namespace

Reports::Reports(Backend& backend, const TensorTable& tensors, int64_t capacity)
    : backend_(backend),
      tensors_(tensors),
      capacity_(std::bit_ceil(static_cast<uint64_t>(capacity))),
      header_(backend.allocate_mapped(sizeof(Header))),
      records_(backend.allocate_mapped(capacity_ * sizeof(sw_record))),
      counts_(backend.allocate(sizeof(sw_ring_counts))) {}

sw_ring Reports::ring() const {
  return {static_cast<sw_ring_counts*>(counts_.get()), capacity_, &header().read,
          static_cast<sw_record*>(records_.get()), &header().first_fault};
}

int32_t Reports::label(const std::string& text) {
  const auto [found, is_new] = labels_.emplace(text, texts_.size());
  if (is_new) texts_.push_back(text);
  return found->second;
}

void Reports::drain() {
  const std::atomic_ref read(header().read);
  for (;;) {
    const uint64_t position = read.load(std::memory_order_relaxed);
    sw_record& slot = ring().records[position & (capacity_ - 1)];
    const auto record = arrived(slot, position);
    if (!record) return;
    slot.seal = 0;  // So the old record cannot pass for the next one by a chance match.
    read.store(position + 1, std::memory_order_release);
    deliver(*record);
  }
}

void Reports::deliver(const sw_record& record) {
  if (record.kind == SW_RECORD_METRIC) {
    const std::string& name = tensors_.all().at(record.tensor).name;
    pending_.metrics.emplace_back(name, record.value);
    note_metric(name, record.value);
  } else if (record.kind == SW_RECORD_STEP) {
    StepRecord complete = std::exchange(pending_, {});
    status.steps = complete.step = record.step;
    status.updates = complete.updates = record.arguments[0];
    complete.skipped = record.arguments[1] != 0;
    if (on_step) on_step(complete);
  } else {
    log(Severity::warning, describe(record));
  }
}

void Reports::note_metric(std::string_view name, double value) {
  if (name == kGradNorm) status.grad_norm = value;
  if (name == kLossScale) status.loss_scale = value;
}

void Reports::refresh_status(const sw_step& step) {
  status.steps = step.steps;
  status.updates = step.updates;
  status.dropped_records = static_cast<int64_t>(backend_.read(&ring().counts->dropped));
  for (const char* name : {kGradNorm, kLossScale}) {
    const Named* named = tensors_.find(name);
    if (named == nullptr || !counts_steps) continue;
    alignas(double) char bytes[sizeof(double)] = {};
    backend_.copy_now(bytes, named->tensor.data(), std::min(named->tensor.bytes(), sizeof bytes));
    note_metric(name, read_float(bytes, named->tensor.dtype(), 0));
  }
}

std::optional<sw_record> Reports::fault() const { return arrived(header().first_fault, 0); }

void Reports::clear_fault() { header().first_fault = {}; }

std::string Reports::describe(const sw_record& record) const {
  std::string text = texts_.at(record.text);
  boost::replace_all(text, "{0}", concat(record.arguments[0]));
  boost::replace_all(text, "{1}", concat(record.arguments[1]));
  boost::replace_all(text, "{2}", concat(record.value));
  if (record.tensor >= 0) {
    const Named& named = tensors_.all().at(record.tensor);
    const Statistics found{record.statistics};
    text = concat("'", named.name, "': ", text);
    if (found.nonfinite() > 0) {
      text += concat(" (", found.nans, " NaN and ", found.infs, " Inf among ", found.count,
                     " values; the first is at ", coordinates(named.tensor, found.first_nonfinite),
                     ")");
    } else if (found.count > 0) {
      text += concat(" (its values run from ", found.min, " to ", found.max, ")");
    }
  }
  return printable(counts_steps ? concat("step ", record.step, ": ", text) : text);
}

}  // namespace stepwell::detail
