#include "table/memory_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

namespace stepwell::detail {
namespace {

void check(bool done, const char* doing) {
  if (!done) fail("cannot ", doing, " shared memory: ", std::strerror(errno));
}

// It looks before it opens, so a stale handle never opens some other file.
int open_labelled(const std::string& label, pid_t process, int descriptor) {
  const std::string path = concat("/proc/", process, "/fd/", descriptor);
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(path, error);
  require(target.starts_with("/memfd:" + label + " "), "cannot open the shared table: process ",
          process,
          error == std::errc::permission_denied
              ? " belongs to another user"
              : " has closed it, has ended, or is on another machine or in another container");
  return ::open(path.c_str(), O_RDWR | O_CLOEXEC);
}

}  // namespace

MemoryFile::MemoryFile(const std::string& label, size_t bytes)
    : MemoryFile(memfd_create(label.c_str(), MFD_CLOEXEC)) {
  check(descriptor_ >= 0, "make");
  const auto installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  require(bytes < installed, "a shard of ", bytes, " bytes does not fit in this machine's ",
          installed, " bytes of memory");
  resize(bytes);
}

MemoryFile::MemoryFile(const std::string& label, pid_t process, int descriptor)
    : MemoryFile(open_labelled(label, process, descriptor)) {
  check(descriptor_ >= 0, "open");
}

MemoryFile::~MemoryFile() { ::close(descriptor_); }

size_t MemoryFile::size() const { return ::lseek(descriptor_, 0, SEEK_END); }

Owned MemoryFile::map() const {
  const size_t bytes = size();
  if (bytes == 0) return nullptr;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  check(data != MAP_FAILED, "map");
  madvise(data, bytes, MADV_HUGEPAGE);
  return {data, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

bool MemoryFile::lock(int operation) const {
  return TEMP_FAILURE_RETRY(flock(descriptor_, operation)) == 0;
}

void MemoryFile::resize(size_t bytes) const {
  check(ftruncate(descriptor_, static_cast<off_t>(bytes)) == 0, "size");
}

}  // namespace stepwell::detail
