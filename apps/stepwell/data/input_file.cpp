#include "data/input_file.hpp"

#include <zlib.h>

namespace app {

InputFile::InputFile(const std::filesystem::path& file)
    : name_(file), file_(gzopen(file.c_str(), "rb"), gzclose) {
  require(file_ != nullptr, std::strerror(errno), "; check the path");
  gzbuffer(file_.get(), 1 << 18);
}

size_t InputFile::read(std::span<char> bytes) {
  const size_t arrived = gzfread(bytes.data(), 1, bytes.size(), file_.get());
  int code = Z_OK;
  const std::string_view text = gzerror(file_.get(), &code);
  if (code != Z_OK)
    require(false, text.substr(text.rfind(": ") + 2));  // zlib puts the path in front.
  return arrived;
}

}  // namespace app
