#include "pipeline/group.hpp"

namespace stepwell::detail {

Group::Group(const Document& document, const Factory& factory)
    : sw_group{sizeof(sw_group), 0, 1, -1, nullptr, nullptr, nullptr, nullptr} {
  const sw_hook* joiner = nullptr;
  for (const Node& hook : document.hooks()) {
    const Node& type = *hook.find("type");
    const auto found = factory.hooks().find(type.text);
    if (found == factory.hooks().end() || found->second.definition->join == nullptr) continue;
    require(joiner == nullptr, type.place, ": only one hook can join the ranks");
    joiner = found->second.definition;
  }
  require(joiner != nullptr || document.communicators.mpi == nullptr,
          "a communicator was given, but no hook uses it; list {type: data_parallel}");
  if (joiner != nullptr) throw_status(joiner->join(&document.communicators, this));
}

Group::~Group() {
  if (destroy != nullptr) destroy(self);
}

void Group::require_whole() const {
  if (ranks > 1) throw_status(check(self));
}

void Group::merge_bits(void* bytes, size_t count) const {
  if (ranks > 1) throw_status(merge(self, bytes, count));
}

std::string Group::from_first(std::string text) const {
  if (rank != 0) text.clear();
  uint64_t size = text.size();
  merge_bits(&size, sizeof size);
  text.resize(size);
  merge_bits(text.data(), size);
  return text;
}

void Group::on_first(const std::function<void()>& body) const {
  try {
    if (rank == 0) body();
  } catch (const Error& error) {
    from_first(error.what());
    throw;
  }
  if (const std::string problem = from_first(""); !problem.empty()) fail("on rank 0: ", problem);
}

}  // namespace stepwell::detail
