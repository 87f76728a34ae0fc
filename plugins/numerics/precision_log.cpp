#include "precision_log.hpp"

#include <filesystem>

namespace stepwell::numerics {
namespace {

std::string paddle_dtype(DType dtype) {
  const std::string name(name_of(dtype));
  return name.starts_with('f') ? "fp" + name.substr(1) : name;
}

// Readers split a line at these.
std::string field(std::string_view text) {
  std::string safe = printable(text);
  std::ranges::replace_if(
      safe, [](char c) { return c == ',' || c == '=' || c == '[' || c == ']' || c == ' '; }, '_');
  return safe;
}

std::string_view op_of(const sw_named& named) {
  if (named.op != nullptr) return named.op;
  if ((named.roles & SW_ROLE_GRADIENT) != 0) return "backward";
  return (named.roles & SW_ROLE_WEIGHT) != 0 ? "update" : "forward";
}

}  // namespace

PrecisionLog::PrecisionLog(const kit::HookContext& hook) : hook_(hook) {
  if (!hook.option("output_dir").present()) return;
  const std::filesystem::path folder = hook.option("output_dir").string();
  const bool is_alone = hook.ranks() == 1;
  path_ = folder / (hook.on_cuda() ? concat("worker_gpu.", is_alone ? hook.ordinal() : hook.rank())
                    : is_alone     ? "worker_cpu"
                                   : concat("worker_cpu.", hook.rank()));
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  file_.open(path_, std::ios::app);
  require(file_.is_open(), "cannot write ", path_, ": ", std::strerror(errno));
}

void PrecisionLog::write(const sw_record& record) {
  const Statistics found{record.statistics};
  const bool reported = record.kind == SW_RECORD_CHECK
                            ? record.arguments[0] != 0
                            : record.kind >= SW_RECORD_FAULT && found.count > 0;
  if (!reported) return;
  const std::string text = line(hook_.tensor(record.tensor), found);
  if (!path_.empty()) {
    if (!(file_ << text << '\n' << std::flush))
      fail("cannot write ", path_, ": ", std::strerror(errno));
  } else if (found.nonfinite() == 0) {  // The others have a warning or a fault of their own.
    hook_.log(concat("step ", record.step, ": ", text));
  }
}

std::string PrecisionLog::line(const sw_named& named, const Statistics& found) const {
  const bool bad = found.nonfinite() != 0;
  const auto finite = [&](double value) { return found.finite() > 0 ? value : NAN; };
  const std::string_view tensor =
      named.name + (named.op != nullptr ? std::strlen(named.op) + 1 : 0);
  return concat("[PRECISION] ", bad ? "[ERROR] " : "",
                "in [device=", hook_.on_cuda() ? concat("gpu:", hook_.ordinal()) : "cpu",
                ", op=", field(op_of(named)), ", tensor=", field(tensor),
                ", dtype=", paddle_dtype(DType{named.tensor->dtype}), "], numel=", found.count,
                bad ? concat(", num_nan=", found.nans, ", num_inf=", found.infs) : "",
                ", num_zero=", found.zeros, std::scientific, ", max=", finite(found.max),
                ", min=", finite(found.min), ", mean=", finite(found.mean()));
}

}  // namespace stepwell::numerics
