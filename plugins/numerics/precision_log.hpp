#pragma once

#include <fstream>
#include <stepwell/plugin/hook_context.hpp>

namespace stepwell::numerics {

// Writes reported tensors in the line format of Paddle's checker, whose tools can then read them.
class PrecisionLog {
 public:
  explicit PrecisionLog(const kit::HookContext& hook);
  void write(const sw_record& record);

 private:
  std::string line(const sw_named& named, const Statistics& found) const;

  kit::HookContext hook_;
  std::string path_;
  std::ofstream file_;
};

}  // namespace stepwell::numerics
