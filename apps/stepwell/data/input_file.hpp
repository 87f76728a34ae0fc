#pragma once

#include <filesystem>
#include <stepwell/stepwell.hpp>

struct gzFile_s;

namespace sw = stepwell;

namespace app {

// A file's bytes, whether it is gzipped or not. It may be a pipe. Errors name it.
class InputFile {
 public:
  enum class Format { text, array, safetensors };

  explicit InputFile(const std::filesystem::path& file);

  const std::string& name() const { return name_; }
  Format format();  // By its first bytes.
  // Up to `size` of the first bytes, which `read` will still return.
  std::string_view peek(size_t size);
  // Returns fewer bytes only at the end, which is also where a checksum is verified.
  size_t read(std::span<char> bytes);

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    sw::refuse("cannot read ", name_, ": ", parts...);
  }
  template <class... Parts>
  void require(bool condition, const Parts&... parts) const {
    if (!condition) refuse(parts...);
  }
  // What is read from one file may take half of this machine's memory.
  void require_room(size_t bytes) const;

 private:
  size_t read_more(std::span<char> bytes);

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string head_;
  size_t head_used_ = 0;
};

}  // namespace app
