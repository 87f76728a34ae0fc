#include "pipeline/resize.hpp"

#include <map>

#include "session.hpp"

namespace stepwell::detail {
namespace {

void check_sources(Session& session, const Resize& change, int64_t old_rows) {
  const Tensor& sources = change.sources;
  const std::string what = concat("the sources of '", change.parameter, "'");
  require((sources.dtype() == DType::i64 || sources.dtype() == DType::i32) &&
              sources.shape() == Shape{change.weight.size(0)} && sources.is_contiguous(),
          what, " must be a contiguous i64 or i32 [", change.weight.size(0), "], not ", sources);
  session.check_reachable(sources, what);
  std::vector<char> bytes(sources.bytes());
  session.backend->copy_now(bytes.data(), sources.data(), bytes.size());
  std::vector<int64_t> rows(sources.count());
  convert_array(bytes.data(), sources.dtype(), rows.data(), DType::i64, sources.count());
  const auto bad =
      std::ranges::find_if(rows, [&](int64_t row) { return row < -1 || row >= old_rows; });
  if (bad == rows.end()) return;
  refuse(what, " have ", *bad, " at position ", bad - rows.begin(), ", but it had ", old_rows,
         " rows");
}

void check(Session& session, const Resize& change) {
  const std::string& name = change.parameter;
  const Tensor& old = session.parameters.weight(name).tensor;
  session.parameters.check_replacement(name, change.weight, change.gradient);
  session.check_reachable(change.weight, concat("the parameter '", name, "'"));
  session.check_reachable(change.gradient, concat("the gradient of '", name, "'"));
  Shape expected = old.shape();
  if (!expected.empty()) expected[0] = change.weight.size(0);
  require(old.rank() > 0 && change.weight.shape() == expected && old.is_contiguous() &&
              change.weight.is_contiguous(),
          "cannot resize '", name, "' from ", old, " to ", change.weight,
          "; both must be in row-major order, and differ only in their first dimension");
  check_sources(session, change, old.size(0));
}

struct Carried {
  const Named* state;
  Tensor tensor;
  Owned memory;
};

Carried carry(Session& session, const Named& state, const Resize& change) {
  require(state.extent == SW_PER_ELEMENT && !state.part && !state.has(SW_ROLE_STAGED),
          "cannot resize '", change.parameter, "': '", state.name,
          "' is sharded or kept in blocks, so it cannot follow single rows; use state: full or "
          "bf16, and shard: false");
  const auto view = [&](void* data) {
    return Tensor(data, state.tensor.dtype(), change.weight.shape(), session.backend->device);
  };
  const Owned memory = session.backend->allocate(view(nullptr).bytes());
  const auto gather = Context::plan_op(session, "gather_rows",
                                       {{state.tensor, change.sources}, {view(memory.get())}},
                                       "padded: true", nullptr);
  gather->enqueue(nullptr);
  session.backend->synchronize();
  return {&state, view(memory.get()), memory};
}

}  // namespace

void resize_parameters(Session& session, const std::vector<Resize>& changes) {
  std::map<const Named*, const Resize*> by_weight;
  for (const Resize& change : changes) {
    check(session, change);
    require(by_weight.emplace(&session.parameters.weight(change.parameter), &change).second, "'",
            change.parameter, "' is resized twice");
  }
  std::vector<Carried> carried;
  for (const Named& state : session.tensors.all()) {
    const auto change = by_weight.find(state.weight);
    if (change != by_weight.end() && state.extent != SW_PER_PARAMETER)
      carried.push_back(carry(session, state, *change->second));
  }

  session.phase = Session::Phase::failed;
  session.state.next_generation();
  for (const Resize& change : changes)
    session.parameters.replace(change.parameter, change.weight, change.gradient);
  for (const auto& [state, tensor, memory] : carried)
    session.tensors.replace(*state, tensor, memory);
  session.parameters.check_layout();
  session.pipeline.plan();
  session.phase = Session::Phase::prepared;
}

}  // namespace stepwell::detail
