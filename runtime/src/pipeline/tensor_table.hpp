#pragma once

#include <bit>
#include <deque>
#include <stepwell/statistics.hpp>
#include <unordered_map>

#include "pipeline/run_state.hpp"

namespace stepwell::detail {

struct Named {
  static constexpr const char* kCaller = "the caller";

  sw_named abi;
  std::string name;
  std::string provider;  // kCaller, or such as "the hook 'adamw'".
  Tensor tensor;
  int32_t extent = SW_PLAIN;
  const Named* weight = nullptr;  // Whose state it is.
  std::string initial = {};       // Its first bytes; empty for zeros.
  Owned memory = {};
  std::string op = {};  // A probe's.
  sw_snapshot* history = nullptr;
  std::optional<sw_slice> part = {};  // The only elements that have memory, if there are others.
  bool is_absent = false;             // A gradient that its parameter does not have at present.

  Tensor held() const;  // The tensor, or else its part as a flat one.
  bool has(uint32_t role) const { return (abi.roles & role) != 0; }
};

// The one table through which hooks and the caller share tensors. An id is a position in it.
class TensorTable {
 public:
  TensorTable(Backend& backend, RunState& state, int64_t history_steps)
      : backend_(backend),
        state_(state),
        history_length_(std::bit_ceil(static_cast<size_t>(history_steps))) {}

  Named& add(const std::string& name, const Tensor& tensor, uint32_t roles,
             const std::string& provider);
  Named& provide(const sw_declaration& declaration, const std::string& provider);
  // Adds a probe on first sight, and points it at `tensor`.
  const Named& probe(const std::string& op, const std::string& name, const Tensor& tensor);
  // The call counter of a named random sequence. It is made on first use.
  const Named& random_counter(const std::string& sequence);
  static constexpr std::string_view kRandomPrefix = "random/";

  const Named* find(const std::string& name) const;
  const Named& get(const std::string& name) const;
  const std::deque<Named>& all() const { return named_; }
  void reset(const Named& named) const;

  void replace(const Named& named, const Tensor& tensor, Owned memory = {});

  // Gives each tensor so far a statistics record on the device.
  void publish();
  // Gives those a new table of bindings. It returns the old one, in which none has data any more.
  Owned bind_afresh();
  sw_binding* bindings() const { return static_cast<sw_binding*>(bindings_.get()); }
  Statistics* statistics() const { return static_cast<Statistics*>(statistics_.get()); }
  sw_binding binding(const Named& named) const;
  std::vector<sw_snapshot> history(const Named& named) const;  // In no order; some are unused.
  void clear_statistics() const;
  bool is_published(const Named& named) const {
    return static_cast<size_t>(named.abi.id) < published_;
  }
  struct Move {
    int32_t id;
    const Tensor* tensor;  // Null if it is absent from now on.
  };
  void rebind(const std::vector<Move>& moves, Stream stream);

 private:
  Owned allocate_state(size_t bytes);
  sw_snapshot* allocate_histories(size_t tensors);

  Backend& backend_;
  RunState& state_;
  size_t history_length_;
  std::deque<Named> named_;
  std::unordered_map<std::string_view, const Named*> by_name_;
  Owned slab_;
  size_t slab_left_ = 0;
  Owned bindings_, statistics_;
  std::vector<std::pair<Owned, size_t>> histories_;  // With their sizes in bytes.
  size_t published_ = 0;
};

}  // namespace stepwell::detail
