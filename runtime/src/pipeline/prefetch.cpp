#include "pipeline/prefetch.hpp"

#include <utility>

#include "session.hpp"

namespace stepwell::detail {

const Named& Prefetch::add_twin(const Named& named) {
  const auto [found, is_new] = twins_.emplace(named.abi.id, named);
  Named& twin = found->second;
  if (!is_new) return twin;
  const Tensor& real = named.tensor;
  require(real.is_dense(), "cannot prefetch '", named.name,
          "', which has gaps between its elements");
  twin.memory = session_.backend->allocate(real.bytes());
  twin.tensor = Tensor(twin.memory.get(), real.dtype(), real.shape(), session_.backend->device,
                       real.strides());
  twin.abi.tensor = &twin.tensor.abi();
  return twin;
}

const Named& Prefetch::twin(const Named& named) const {
  const auto found = twins_.find(named.abi.id);
  return found != twins_.end() ? found->second : named;
}

void Prefetch::plan() {
  require(!tasks_.empty() && !twins_.empty(), session_.settings.entry("prefetch").place,
          ": 'prefetch' needs hooks that can run ahead, such as sampler and gather, listed before "
          "any other that fills the batch");
  Operands copies;
  for (const auto& [id, twin] : twins_) {
    copies.inputs.push_back(twin.tensor);
    copies.outputs.push_back(session_.tensors.all()[id].tensor);
  }
  if (!hand_over_) {  // Hooks that plan again write the same tensors.
    hand_over_ = Context::plan_op(session_, "copy", copies, "", nullptr);
    side_ = session_.backend->create_stream();
  }
  restart();
}

void Prefetch::restart() {
  if (!hand_over_) return;
  Backend& backend = *session_.backend;
  backend.synchronize();
  for (const auto& [id, twin] : twins_) {
    backend.copy_now(twin.tensor.data(), session_.tensors.all()[id].tensor.data(),
                     twin.tensor.bytes());
  }
  make_batch();
  backend.synchronize(side_.get());
  forked_ = false;
}

void Prefetch::advance(Stream stream) {
  if (!hand_over_) return;
  join(stream);
  hand_over_->enqueue(stream);
  session_.backend->order(stream, side_.get());
  forked_ = true;
  make_batch();
}

// A fork from a capture that was abandoned has nothing left to join.
void Prefetch::join(Stream stream) {
  Backend& backend = *session_.backend;
  if (!std::exchange(forked_, false)) return;
  if (backend.is_capturing(side_.get()) == backend.is_capturing(stream))
    backend.order(side_.get(), stream);
}

void Prefetch::make_batch() const {
  for (const auto& [hook, task] : tasks_) hook->enqueue(task, side_.get());
}

}  // namespace stepwell::detail
