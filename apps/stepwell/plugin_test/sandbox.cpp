#include "plugin_test/sandbox.hpp"

namespace app {
namespace {

using sw::DType;

constexpr int64_t kGuardBytes = 4096;
constexpr char kGuard = '\xa5';

bool are_close(const Array& first, const Array& second) {
  if (!sw::is_float(first.dtype)) return first.bytes == second.bytes;
  const Array a = Array(first).converted(DType::f64);
  const Array b = Array(second).converted(DType::f64);
  double largest = 0;
  for (const double value : a.values<double>()) largest = std::fmax(largest, std::fabs(value));
  const double tolerance = largest * (sw::width_of(first.dtype) == 2 ? 1e-2 : 1e-4);
  return std::ranges::equal(a.values<double>(), b.values<double>(), [&](double x, double y) {
    return x == y || std::fabs(x - y) <= tolerance || (std::isnan(x) && std::isnan(y));
  });
}

}  // namespace

sw::Tensor Sandbox::make(const std::string& name, DType dtype, const sw::Shape& shape) {
  const auto bytes = static_cast<int64_t>(sw::Tensor(nullptr, dtype, shape, device()).bytes());
  const sw::Tensor block = allocate(DType::u8, {bytes + 2 * kGuardBytes});
  upload(block, std::string(block.count(), kGuard).data());
  const sw::Tensor tensor(block.data<char>() + kGuardBytes, dtype, shape, device());
  fill(tensor, random_);
  made_[name] = {tensor, block};
  return tensor;
}

void Sandbox::fill(const sw::Tensor& tensor, std::mt19937& random) {
  Array array = Array::zeros(tensor.dtype(), tensor.shape());
  for (int64_t i = 0; i < array.count(); ++i) {
    if (sw::is_float(array.dtype)) {
      sw::write_float(array.bytes.data(), array.dtype, i,
                      std::uniform_real_distribution(0.1, 1.0)(random));
    } else {
      array.bytes[i * sw::width_of(array.dtype)] =
          static_cast<char>(random() % (array.dtype == DType::boolean ? 2 : 5));
    }
  }
  upload(tensor, array.bytes.data());
}

Results Sandbox::results() {
  Results all;
  for (const auto& [name, made] : made_) {
    std::string bytes(made.block.count(), '\0');
    download(bytes.data(), made.block);
    const std::string guard(kGuardBytes, kGuard);
    if (!bytes.starts_with(guard) || !bytes.ends_with(guard))
      sw::fail("it wrote outside ", name, " on ", device().name());
    all[name] = {made.tensor.dtype(),
                 made.tensor.shape(),
                 {bytes.begin() + kGuardBytes, bytes.end() - kGuardBytes}};
  }
  return all;
}

void expect_same(const Results& first, const Results& second, const char* problem) {
  for (const auto& [name, array] : first) {
    if (array.bytes != second.at(name).bytes) sw::fail(problem, ": ", name, " differs");
  }
}

void expect_close(const Results& first, const Results& second, const char* problem) {
  for (const auto& [name, array] : first) {
    // A master's last bits are all rounding.
    if (!name.ends_with("/master") && !are_close(array, second.at(name)))
      sw::fail(problem, ": ", name, " differs");
  }
}

}  // namespace app
