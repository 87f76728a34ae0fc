#pragma once

#include <functional>

#include "config/document.hpp"
#include "registry/factory.hpp"

namespace stepwell::detail {

// The ranks, as the hook that joins them describes them. Without such a hook there is one.
class Group : public sw_group {
 public:
  Group(const Document& document, const Factory& factory);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  void require_whole() const;

  // Every rank calls these, and waits for the others.
  void merge_bits(void* bytes, size_t count) const;
  std::string from_first(std::string text) const;
  void on_first(const std::function<void()>& body) const;  // If it throws an Error, all ranks do.
};

}  // namespace stepwell::detail
