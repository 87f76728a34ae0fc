#include "data/input_file.hpp"

#include <unistd.h>
#include <zlib.h>

namespace app {

InputFile::InputFile(const std::filesystem::path& file)
    : name_(file), file_(gzopen(file.c_str(), "rb"), gzclose) {
  require(file_ != nullptr, std::strerror(errno), "; check the path");
  gzbuffer(file_.get(), 1 << 18);
}

InputFile::Format InputFile::format() {
  using namespace std::string_view_literals;
  const std::string_view head = peek(9);
  require(!head.starts_with("PK\3\4"),
          "it is a zip archive, such as .xlsx or .npz; save it as CSV or .npy");
  if (head.size() == 9 && head.ends_with("\0\0\0\0{"sv)) return Format::safetensors;
  return head.starts_with("\x93NUM") || head.starts_with("\0\0"sv) ? Format::array : Format::text;
}

std::string_view InputFile::peek(size_t size) {
  if (const size_t had = head_.size(); had < size) {
    head_.resize(size);
    head_.resize(had + read_more(std::span(head_).subspan(had)));
  }
  return std::string_view(head_).substr(0, size);
}

size_t InputFile::read(std::span<char> bytes) {
  const size_t copied = head_.copy(bytes.data(), bytes.size(), head_used_);
  head_used_ += copied;
  return copied + read_more(bytes.subspan(copied));
}

size_t InputFile::read_more(std::span<char> bytes) {
  const size_t arrived = gzfread(bytes.data(), 1, bytes.size(), file_.get());
  int code = Z_OK;
  const std::string_view text = gzerror(file_.get(), &code);
  if (code != Z_OK) refuse(text.substr(text.rfind(": ") + 2));  // zlib puts the path in front.
  return arrived;
}

void InputFile::require_room(size_t bytes) const {
  static const size_t kLimit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  require(bytes <= kLimit, "its values need ", bytes, " bytes or more, which passes the limit of ",
          kLimit, ", half of this machine's memory");
}

}  // namespace app
