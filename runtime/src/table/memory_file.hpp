#pragma once

#include <sys/types.h>

#include "device/backend.hpp"

namespace stepwell::detail {

// Shared memory with no name to leak: the kernel frees it when the last process lets go, however
// that process ends. Others open it through its owner's entry in /proc.
class MemoryFile {
 public:
  MemoryFile(const std::string& label, size_t bytes);
  // Refuses unless that process still has a file with this label there.
  MemoryFile(const std::string& label, pid_t process, int descriptor);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }
  size_t size() const;
  Owned map() const;
  bool lock(int operation) const;  // As flock.
  void resize(size_t bytes) const;

 private:
  explicit MemoryFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace stepwell::detail
