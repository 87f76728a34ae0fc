#pragma once

#include <filesystem>
#include <stepwell/stepwell.hpp>

struct gzFile_s;

namespace sw = stepwell;

namespace app {

// A file's bytes, whether it is gzipped or not. Errors name it.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& file);

  const std::string& name() const { return name_; }
  // Returns fewer bytes only at the end, which is also where a checksum is verified.
  size_t read(std::span<char> bytes);

  template <class... Parts>
  void require(bool condition, const Parts&... parts) const {
    sw::require(condition, "cannot read ", name_, ": ", parts...);
  }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace app
