#include "session.hpp"

#include "table/shards.hpp"

namespace stepwell::detail {
namespace {

std::unique_ptr<Backend> open_device(const OptionValues& settings, int local_rank) {
  const std::string request = settings["device"].string();
  try {
    return make_backend(request, local_rank);
  } catch (const Error& error) {
    throw Error(error.kind(), concat(settings.entry("device").place, ": cannot use the device '",
                                     request, "': ", error.what()));
  }
}

}  // namespace

Session::Session(const Document& config)
    : document(config),
      settings(document.settings()),
      threads(static_cast<int>(settings["threads"].integer())),
      factory(host_table(), settings["plugins"].strings(), settings["prefer"].strings()),
      group(document, factory),
      backend(open_device(settings, group.local_rank)),
      constructing_(std::in_place, *backend, "start"),
      state(*backend, group.ranks > 1 ? group.rank : -1),
      tensors(*backend, state, settings["history_steps"].integer()),
      parameters(tensors, settings["frozen"].strings()),
      reports(*backend, tensors, settings["ring_records"].integer()),
      pipeline(*this) {
  constructing_.reset();
}

void Session::check_reachable(const Tensor& tensor, const std::string& name) const {
  require(tensor.memory() != Memory::spread, name, " is ", tensor,
          ", which only add_table and ops such as gather_rows take");
  require(tensor.data() != nullptr || tensor.count() == 0, name, " has a null address");
  backend->check_reachable(tensor, name);
}

Owned Session::hold(const Tensor& tensor, const std::string& name, bool may_be_spread) const {
  if (tensor.memory() != Memory::spread || !may_be_spread) check_reachable(tensor, name);
  if (tensor.abi().table == nullptr) return nullptr;
  const auto table = Shards::owner_of(tensor);
  require(table->device().name() == backend->device.name(), name, " is a table for ",
          table->device().name(), ", but the runtime is on ", backend->device.name());
  return table;
}

void Session::expect(Phase expected, const char* function) const {
  require(phase != Phase::failed, function, ": prepare() or resize() failed; make a new runtime");
  require(phase == expected, function, " must come ",
          expected == Phase::adding ? "before" : "after", " prepare()");
}

void Session::require_undamaged(const char* action) const {
  const auto fault = reports.fault();
  if (!fault || !fault->damaged) return;
  throw Error(Error::Kind::fault,
              concat("cannot ", action, " with damaged weights; load the last checkpoint. ",
                     fault->message));
}

void Session::settle() {
  backend->synchronize();
  group.require_whole();
  reports.drain();
}

}  // namespace stepwell::detail
