#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stepwell/error.hpp>

namespace stepwell::detail {

// A buffered file that only grows.
class Appender {
 public:
  explicit Appender(std::filesystem::path path)
      : path_(std::move(path)),
        file_(std::fopen(path_.c_str(), "ae"), [](std::FILE* file) { std::fclose(file); }) {
    check(file_ != nullptr);
  }

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return fileno(file_.get()); }
  void write(std::string_view bytes) {
    check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  }
  void flush() { check(std::fflush(file_.get()) == 0); }
  void make_durable() {
    flush();
    check(fsync(descriptor()) == 0);
  }

 private:
  void check(bool done) const {
    if (!done) fail("cannot write ", path_.string(), ": ", std::strerror(errno));
  }

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, void (*)(std::FILE*)> file_;
};

}  // namespace stepwell::detail
