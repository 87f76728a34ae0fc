#pragma once

#include <stepwell/stepwell.hpp>

namespace app {

// Enqueues training steps. Replayed, several go in one graph, so that each starts while the one
// before it ends.
class Steps {
 public:
  using Body = std::function<void(stepwell::Stream)>;
  static constexpr int64_t kInAGraph = 8;

  Steps(stepwell::Runtime& runtime, Body step, bool replayed) : step_(std::move(step)) {
    if (!replayed || !runtime.device().is_cuda()) return;
    one_ = runtime.capture(step_);
    several_ = runtime.capture([&](stepwell::Stream stream) {
      for (int i = 0; i < kInAGraph; ++i) step_(stream);
    });
  }

  // At least one and at most `most`; returns how many.
  int64_t enqueue(int64_t most, stepwell::Stream stream) const {
    if (several_ && most >= kInAGraph) {
      several_->launch(stream);
      return kInAGraph;
    }
    one_ ? one_->launch(stream) : step_(stream);
    return 1;
  }

 private:
  Body step_;
  std::optional<stepwell::Graph> one_, several_;
};

}  // namespace app
