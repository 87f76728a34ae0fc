#pragma once

#include "support/harness.hpp"

namespace test {

// A flat tensor too large to make on the host: `pattern` is repeated by copies on the device.
inline Tensor repeated(Rig& run, DType dtype, int64_t count, const Values& pattern) {
  const Tensor tensor = run.allocate(dtype, {count});
  run.write(tensor.rows(0, std::ssize(pattern)), pattern);
  for (int64_t done = std::ssize(pattern); done < count; done *= 2) {
    const int64_t more = std::min(done, count - done);
    run.copy(tensor.rows(done, done + more), tensor.rows(0, more));
  }
  return tensor;
}

inline double element(Rig& run, const Tensor& flat, int64_t at) {
  return run.read(flat.rows(at, at + 1))[0];
}

}  // namespace test
