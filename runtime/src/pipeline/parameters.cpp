#include "pipeline/parameters.hpp"

#include <stepwell/options.hpp>

namespace stepwell::detail {
namespace {

// Kernels walk a weight and its gradient together as two flat arrays.
void check_pair(const std::string& name, const Tensor& weight, const Tensor& gradient) {
  require(is_float(weight.dtype()) && is_float(gradient.dtype()), "the parameter '", name, "' is ",
          weight.dtype(), " with a ", gradient.dtype(),
          " gradient; convert both to one of f64, f32, f16 and bf16");
  require(weight.shape() == gradient.shape(), "the parameter '", name, "' is ", weight,
          ", but its gradient is ", gradient);
  require(weight.is_dense() && gradient.is_dense(), "the parameter '", name,
          "' or its gradient has gaps or overlaps between its elements; make it contiguous");
  require(weight.count() == 0 || weight.memory_order() == gradient.memory_order(),
          "the parameter '", name,
          "' and its gradient are in different memory orders; give them the same strides");
}

bool has_layout_of(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.rank() == b.rank() &&
         std::ranges::equal(a.abi().shape, b.abi().shape) &&
         std::ranges::equal(a.abi().strides, b.abi().strides);
}

}  // namespace

void Parameter::set_slices(std::vector<sw_slice> new_slices) {
  const int64_t count = Tensor(*weight->tensor).count();
  int64_t covered = 0;
  for (const sw_slice& slice : new_slices) {
    require(covered <= slice.begin && slice.begin <= slice.end && slice.end <= count &&
                slice.begin % SW_BLOCK == 0 && (slice.end % SW_BLOCK == 0 || slice.end == count),
            "the slices of '", weight->name, "' must be in order, and cut at multiples of ",
            SW_BLOCK);
    covered = slice.end;
  }
  own_slices = std::move(new_slices);
  slices = own_slices.data();
  slice_count = static_cast<int32_t>(own_slices.size());
}

void Parameter::claim(const std::string& hook, double largest) {
  require(optimizer.empty(), "the parameter '", weight->name, "' is claimed by both '", optimizer,
          "' and '", hook, "'; divide the parameters with 'params' and 'exclude'");
  optimizer = hook;
  largest_gradient = largest;
}

void Parameters::add(const std::string& name, const Tensor& weight, const Tensor& gradient) {
  check_pair(name, weight, gradient);
  require(tensors_.find(name) != nullptr || tensors_.find(name + ".grad") == nullptr, "the name '",
          name, ".grad' is taken");
  const Named& named = tensors_.add(name, weight, SW_ROLE_WEIGHT | SW_ROLE_SAVED, Named::kCaller);
  const Named& grad = tensors_.add(name + ".grad", gradient, SW_ROLE_GRADIENT, Named::kCaller);
  if (matches_any(frozen_, name.c_str())) return;
  trained_.push_back({{sizeof(sw_parameter), &named.abi, &grad.abi, INFINITY, nullptr, 0}, {}, {}});
  trained_.back().set_slices({{0, weight.count()}});
}

const Named& Parameters::weight(const std::string& name) const {
  const Named& named = tensors_.get(name);
  require(named.has(SW_ROLE_WEIGHT), "'", name, "' is not a parameter");
  return named;
}

const Named& Parameters::gradient(const std::string& name) const {
  return tensors_.all()[weight(name).abi.id + 1];
}

void Parameters::check_replacement(const std::string& name, const Tensor& new_weight,
                                   const Tensor& new_gradient) const {
  check_pair(name, new_weight, new_gradient);
  const auto expect = [&](const char* what, const Named& old, const Tensor& now) {
    require(now.dtype() == old.tensor.dtype(), "the ", what, " of '", name, "' must stay ",
            old.tensor.dtype(), ", not become ", now.dtype());
  };
  expect("weight", weight(name), new_weight);
  expect("gradient", gradient(name), new_gradient);
}

void Parameters::set_gradients(const std::vector<MovedGradient>& moves, Stream stream) {
  std::vector<TensorTable::Move> checked;
  checked.reserve(moves.size());
  for (const auto& [name, moved] : moves) {
    const Named& old = gradient(name);
    if (moved && !has_layout_of(*moved, old.tensor))
      check_replacement(name, weight(name).tensor, *moved);
    checked.push_back({old.abi.id, moved ? &*moved : nullptr});
  }
  tensors_.rebind(checked, stream);
}

void Parameters::replace(const std::string& name, const Tensor& new_weight,
                         const Tensor& new_gradient) {
  tensors_.replace(weight(name), new_weight);
  tensors_.replace(gradient(name), new_gradient);
  const auto found = std::ranges::find(trained_, &weight(name).abi, &Parameter::weight);
  if (found != trained_.end()) found->set_slices({{0, new_weight.count()}});
}

void Parameters::check_layout() const {
  for (const std::string& pattern : frozen_) {
    const auto hit = [&](const Named& named) {
      return named.has(SW_ROLE_WEIGHT) && matches(pattern, named.abi.name);
    };
    require(std::ranges::any_of(tensors_.all(), hit), "the pattern '", pattern,
            "' in 'frozen' matches no parameter");
  }
  std::vector<const sw_named*> arrays;
  for (const Parameter& parameter : trained_) {
    if (Tensor(*parameter.weight->tensor).count() == 0) continue;
    arrays.insert(arrays.end(), {parameter.weight, parameter.gradient});
  }
  std::ranges::stable_sort(arrays, {}, [](const sw_named* named) { return named->tensor->data; });
  for (size_t i = 1; i < arrays.size(); ++i) {
    const Tensor before(*arrays[i - 1]->tensor);
    require(before.data<char>() + before.bytes() <= arrays[i]->tensor->data, "'",
            arrays[i - 1]->name, "' and '", arrays[i]->name,
            "' share memory; add a tied weight once, with its summed gradient");
  }
}

void Parameters::check_claims() const {
  for (const Parameter& parameter : trained_) {
    require(!parameter.optimizer.empty(), "no optimizer claims the parameter '",
            parameter.weight->name, "'; add it to one's 'params', or list it under 'frozen'");
  }
}

}  // namespace stepwell::detail
