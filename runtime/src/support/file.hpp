#pragma once

#include <filesystem>
#include <span>

namespace stepwell::detail {

// A file that is read or written at given offsets. Errors name it.
class File {
 public:
  static File open(const std::filesystem::path& path);
  // Nothing appears at `path` until `commit`; until then an old file there stays whole.
  static File replace(const std::filesystem::path& path);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const;
  void read(uint64_t offset, std::span<char> bytes) const;
  void write(uint64_t offset, std::span<const char> bytes) const;
  void commit();

 private:
  File(std::filesystem::path path, int descriptor, std::filesystem::path partial);

  std::filesystem::path path_;
  int descriptor_;
  std::filesystem::path partial_;
};

}  // namespace stepwell::detail
