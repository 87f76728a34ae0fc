#include "support/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <stepwell/error.hpp>

namespace stepwell::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path) {
  fail("cannot write ", path.string(), ": ", std::strerror(errno));
}

}  // namespace

File::File(fs::path path, int descriptor, fs::path partial)
    : path_(std::move(path)), descriptor_(descriptor), partial_(std::move(partial)) {}

File::~File() {
  if (!partial_.empty()) ::unlink(partial_.c_str());
  ::close(descriptor_);
}

File File::open(const fs::path& path) {
  require(!fs::exists(path) || fs::is_regular_file(path), path.string(), " is not a file");
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  require(descriptor >= 0, "cannot read ", path.string(), ": ", std::strerror(errno));
  return {path, descriptor, {}};
}

// The partial file's name is fixed, so a killed run's is reused. The lock keeps two writers apart.
File File::replace(const fs::path& path) {
  const fs::path partial = path.string() + ".partial";
  const int descriptor = ::open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write(path);
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(descriptor);
    fail("cannot write ", path.string(), ": another run is writing it");
  }
  if (::ftruncate(descriptor, 0) != 0) {
    ::close(descriptor);
    fail_to_write(path);
  }
  return {path, descriptor, partial};
}

uint64_t File::size() const { return ::lseek(descriptor_, 0, SEEK_END); }

void File::read(uint64_t offset, std::span<char> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pread(descriptor_, &bytes[done], bytes.size() - done, at));
    if (count < 0) fail("cannot read ", path_.string(), ": ", std::strerror(errno));
    require(count > 0, path_.string(), " is truncated");
    done += count;
  }
}

void File::write(uint64_t offset, std::span<const char> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pwrite(descriptor_, &bytes[done], bytes.size() - done, at));
    if (count < 0) fail_to_write(path_);
    done += count;
  }
  // The disk starts on a large piece while the next is made, and not only at the end.
  constexpr size_t kLargePiece = 1 << 20;
  if (bytes.size() >= kLargePiece)
    ::sync_file_range(descriptor_, static_cast<off_t>(offset), std::ssize(bytes),
                      SYNC_FILE_RANGE_WRITE);
}

void File::commit() {
  if (::fsync(descriptor_) != 0 || ::rename(partial_.c_str(), path_.c_str()) != 0)
    fail_to_write(path_);
  partial_.clear();
  const int folder = ::open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  ::fsync(folder);  // Makes the rename durable, where the file system can.
  ::close(folder);
}

}  // namespace stepwell::detail
