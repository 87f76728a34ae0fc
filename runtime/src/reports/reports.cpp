#include "reports/reports.hpp"

#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <boost/algorithm/string/replace.hpp>
#include <stepwell/execution_order.hpp>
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
Shape coordinates(const Tensor& tensor, int64_t offset) {
  const bool dense = tensor.is_dense();  // Otherwise a row-major copy of it was scanned.
  Shape element(tensor.rank());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.size(axis) > 1)
      element[axis] =
          offset / (dense ? tensor.stride(axis) : tensor.count(axis + 1)) % tensor.size(axis);
  }
  return element;
}

TensorRecord record_of(const Named& named, const sw_statistics& statistics) {
  return {named.name, named.tensor.dtype(), {statistics}};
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
  const auto fault = arrived(header().first_fault, 0);
  const std::atomic_ref read(header().read);
  for (;;) {
    const uint64_t position = read.load(std::memory_order_relaxed);
    sw_record& slot = ring().records[position & (capacity_ - 1)];
    const auto record = arrived(slot, position);
    if (!record) break;
    slot.seal = 0;  // So the old record cannot pass for the next one by a chance match.
    read.store(position + 1, std::memory_order_release);
    deliver(*record);
  }
  if (fault && !std::exchange(fault_told_, true)) tell_listeners(*fault);
}

void Reports::tell_listeners(const sw_record& record) const {
  for (const sw_listener& listener : listeners)
    throw_status(listener.record(listener.self, &record));
}

void Reports::deliver(const sw_record& record) {
  tell_listeners(record);
  if (pending_.step != record.step) {  // A full ring may have dropped the end of an earlier step.
    pending_ = {};
    pending_.step = record.step;
  }
  if (record.kind == SW_RECORD_METRIC) {
    const std::string& name = tensors_.all().at(record.tensor).name;
    pending_.metrics.emplace_back(name, record.value);
    note_metric(name, record.value);
  } else if (record.kind == SW_RECORD_STEP) {
    StepRecord complete = std::exchange(pending_, {});
    status.steps = record.step;
    status.updates = complete.updates = record.arguments[0];
    complete.skipped = record.arguments[1] != 0;
    if (on_step) on_step(complete);
  } else {
    const bool is_warning = record.kind == SW_RECORD_WARNING;
    if (is_warning) log(Severity::warning, describe(record));
    if (record.statistics.count > 0 &&
        (is_warning || record.arguments[0] != 0 || record.arguments[1] != 0)) {
      pending_.tensors.push_back(record_of(tensors_.all().at(record.tensor), record.statistics));
    }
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

std::optional<Fault> Reports::fault() const {
  const auto record = arrived(header().first_fault, 0);
  if (!record) return std::nullopt;
  Fault fault{record->step, {}, {}, describe(*record), record->kind == SW_RECORD_DAMAGE};
  if (record->tensor >= 0) {
    const Named& named = tensors_.all().at(record->tensor);
    fault.tensor = named.name;
    fault.element = coordinates(named.tensor, record->statistics.first_nonfinite);
  }
  return fault;
}

void Reports::clear_fault() {
  header().first_fault = {};
  fault_told_ = false;
  pending_ = {};
}

std::vector<StepRecord> Reports::history() const {
  std::vector<const Named*> ordered;
  for (const Named& named : tensors_.all()) ordered.push_back(&named);
  std::ranges::sort(ordered, {}, [](const Named* named) { return execution_order(&named->abi); });
  std::map<int64_t, std::vector<TensorRecord>> by_step;
  int64_t length = 0;
  for (const Named* named : ordered) {
    const auto snapshots = tensors_.history(*named);
    length = std::max(length, std::ssize(snapshots));
    for (const sw_snapshot& snapshot : snapshots) {
      if (snapshot.statistics.count > 0)
        by_step[snapshot.step].push_back(record_of(*named, snapshot.statistics));
    }
  }
  std::vector<StepRecord> records;
  for (auto& [step, tensors] : by_step) {
    // A tensor that is seldom read has older ones, which would pass for whole steps.
    if (step + length > by_step.rbegin()->first)
      records.push_back({step, 0, false, {}, std::move(tensors)});
  }
  return records;
}

std::string Reports::describe(const sw_record& record) const {
  std::string text = texts_.at(record.text);
  boost::replace_all(text, "{0}", concat(record.arguments[0]));
  boost::replace_all(text, "{1}", concat(record.arguments[1]));
  boost::replace_all(text, "{2}", concat(record.value));
  if (record.tensor >= 0) {
    const Named& named = tensors_.all().at(record.tensor);
    const Statistics found{record.statistics};
    text = concat("'", named.name, "': ", text);
    if (found.nonfinite() > 0 && named.tensor.rank() == 0) {
      text += found.nans > 0 ? " (it is NaN)" : " (it is Inf)";
    } else if (found.nonfinite() > 0) {
      text += concat(
          " (", found.nans, " NaN and ", found.infs, " Inf among ", found.count,
          " values; the first is at ",
          fmt::format("[{}])", fmt::join(coordinates(named.tensor, found.first_nonfinite), ", ")));
    } else if (found.count > 0) {
      text += concat(" (its values run from ", found.min, " to ", found.max, ")");
    }
    const auto note = notes.find(notes.contains(record.tensor) ? record.tensor : -1);
    if (note != notes.end()) text += "; " + note->second;
  }
  if (record.origin >= 0) text = concat("on rank ", record.origin, ": ", text);
  return printable(counts_steps ? concat("step ", record.step, ": ", text) : text);
}

}  // namespace stepwell::detail
