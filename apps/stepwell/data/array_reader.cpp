#include "data/array_reader.hpp"

#include <charconv>
#include <regex>

namespace app {

using sw::DType;

DType dtype_for_unsigned(int width) { return width == 2 ? DType::i32 : DType::i64; }

// From the last to the first.
void widen(const InputFile& file, std::span<char> elements, int stored_width) {
  const size_t width = sw::width_of(dtype_for_unsigned(stored_width));
  for (size_t i = elements.size() / width; i-- > 0;) {
    uint64_t value = 0;
    std::memcpy(&value, &elements[i * stored_width], stored_width);
    file.require(value <= INT64_MAX, "it has ", value, ", which passes the limit of 2^63 - 1");
    std::memcpy(&elements[i * width], &value, width);
  }
}

ArrayReader::ArrayReader(InputFile file) : InputFile(std::move(file)) {
  std::string magic(4, '\0');
  read_bytes(magic);
  if (magic == "\x93NUM") {
    read_npy_header();
  } else {
    require(magic[0] == 0 && magic[1] == 0, "it is neither an IDX nor a .npy file");
    read_idx_header(magic[2], static_cast<uint8_t>(magic[3]));
  }
}

void ArrayReader::read(std::span<char> elements) {
  const int width = sw::width_of(dtype());
  const bool is_complex = dtype() == DType::c64 || dtype() == DType::c128;
  const int word = unsigned_width_ > 0 ? unsigned_width_ : width / (is_complex ? 2 : 1);
  const auto stored =
      unsigned_width_ > 0 ? elements.first(elements.size() / width * word) : elements;
  read_bytes(stored);
  for (auto at = stored.begin(); big_endian_ && word > 1 && at != stored.end(); at += word)
    std::reverse(at, at + word);
  if (unsigned_width_ > 0) widen(*this, elements, unsigned_width_);
}

void ArrayReader::expect_end() {
  char more = 0;
  require(InputFile::read({&more, 1}) == 0, "it has more data than its header says");
}

void ArrayReader::read_bytes(std::span<char> bytes) {
  require(InputFile::read(bytes) == bytes.size(), "it is truncated");
}

uint32_t ArrayReader::read_unsigned(size_t bytes, bool big_endian) {
  std::string data(bytes, '\0');
  read_bytes(data);
  if (!big_endian) std::ranges::reverse(data);
  uint32_t value = 0;
  for (const char byte : data) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

void ArrayReader::set_layout(DType dtype, const sw::Shape& shape) {
  try {
    layout_ = sw::Tensor(nullptr, dtype, shape, sw::Memory::host);
  } catch (const sw::Error& error) {
    refuse(error.what());
  }
}

void ArrayReader::read_idx_header(uint8_t type, int rank) {
  static const std::map<uint8_t, DType> kTypes = {{0x08, DType::u8},  {0x09, DType::i8},
                                                  {0x0b, DType::i16}, {0x0c, DType::i32},
                                                  {0x0d, DType::f32}, {0x0e, DType::f64}};
  require(kTypes.contains(type), "it has the unknown IDX type ", int{type});
  sw::Shape shape(rank);
  for (int64_t& size : shape) size = read_unsigned(4, true);
  set_layout(kTypes.at(type), shape);
}

void ArrayReader::read_npy_header() {
  constexpr uint32_t kMaxHeaderBytes = 4096;
  static const std::map<std::string, DType> kTypes = {
      {"f8", DType::f64},   {"f4", DType::f32}, {"f2", DType::f16},     {"c8", DType::c64},
      {"c16", DType::c128}, {"i8", DType::i64}, {"i4", DType::i32},     {"i2", DType::i16},
      {"i1", DType::i8},    {"u1", DType::u8},  {"b1", DType::boolean}, {"S", DType::u8},
      {"U", DType::i32}};

  const uint32_t version = read_unsigned(4, true) >> 8 & 0xff;
  const uint32_t length = read_unsigned(version == 1 ? 2 : 4, false);
  require(length <= kMaxHeaderBytes, "its header passes the limit of ", kMaxHeaderBytes, " bytes");
  std::string header(length, '\0');
  read_bytes(header);
  const auto field = [&](const std::string& key, const std::string& value) {
    std::smatch found;
    require(std::regex_search(header, found, std::regex("['\"]" + key + "['\"] *: *" + value)),
            "its header has no plain '", key, "'");
    return found.str(1);
  };

  const std::string type = field("descr", "['\"]([<>|=]\\w+)");
  is_text_ = type[1] == 'S' || type[1] == 'U';
  const std::string code = type.substr(1, is_text_ ? 1 : std::string::npos);
  if (code == "u2" || code == "u4" || code == "u8") unsigned_width_ = code[1] - '0';
  require(unsigned_width_ > 0 || kTypes.contains(code), "its dtype '", type,
          "' is not supported; save it as floats, integers or strings, not as objects");
  std::string listed = field("shape", R"(\(([0-9, ]*)\))");
  std::ranges::replace(listed, ',', ' ');
  std::istringstream sizes(is_text_ ? listed + " " + type.substr(2) : listed);
  sw::Shape shape;
  for (std::string size; sizes >> size;) {
    require(std::from_chars(size.data(), size.data() + size.size(), shape.emplace_back()).ec ==
                std::errc{},
            "its size ", size, " is too large");
  }
  set_layout(unsigned_width_ > 0 ? dtype_for_unsigned(unsigned_width_) : kTypes.at(code), shape);
  big_endian_ = type[0] == '>';
  column_major_ = field("fortran_order", "(True|False)") == "True" && !is_text_;
}

}  // namespace app
