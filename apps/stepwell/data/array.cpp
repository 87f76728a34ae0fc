#include "data/array.hpp"

#include <zlib.h>

#include <charconv>
#include <cstring>
#include <regex>

namespace app {
namespace {

using sw::DType;
using sw::require;

// zlib reads a file that is not compressed as it is.
class Input {
 public:
  explicit Input(const std::filesystem::path& path) : file_(gzopen(path.c_str(), "rb"), gzclose) {
    require(file_ != nullptr, std::strerror(errno), "; check the path");
    gzbuffer(file_.get(), 1 << 18);
  }

  // The buffer grows with what arrives, so a header that lies about the size allocates nothing.
  std::vector<char> read(size_t bytes) {
    constexpr size_t kPiece = 16 << 20;
    std::vector<char> data;
    while (data.size() < bytes) {
      const size_t done = data.size();
      data.resize(std::min(bytes, done + kPiece));
      const size_t arrived = done + gzfread(&data[done], 1, data.size() - done, file_.get());
      check();
      require(arrived == data.size(), "it is truncated: ", bytes, " bytes should follow, and ",
              arrived, " do");
    }
    return data;
  }

  uint32_t read_unsigned(size_t bytes, bool big_endian) {
    auto data = read(bytes);
    if (!big_endian) std::ranges::reverse(data);
    uint32_t value = 0;
    for (const char byte : data) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  // Reaching the end is also what makes zlib verify its checksum.
  void expect_end() {
    const bool at_end = gzgetc(file_.get()) < 0;
    check();
    require(at_end, "it has more data than its header says");
  }

 private:
  void check() {
    int code = Z_OK;
    const std::string_view text = gzerror(file_.get(), &code);
    if (code != Z_OK)
      sw::refuse(text.substr(text.rfind(": ") + 2));  // zlib puts the path in front.
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

Array read_values(Input& input, DType dtype, const sw::Shape& shape, bool big_endian) {
  Array array{dtype, shape,
              input.read(sw::Tensor(nullptr, dtype, shape, sw::Memory::host).bytes())};
  input.expect_end();
  const int width = sw::width_of(dtype);
  for (auto at = array.bytes.begin(); big_endian && width > 1 && at != array.bytes.end();
       at += width) {
    std::reverse(at, at + width);
  }
  return array;
}

Array read_idx(Input& input, uint8_t type, int rank) {
  static const std::map<uint8_t, DType> kTypes = {{0x08, DType::u8},  {0x09, DType::i8},
                                                  {0x0b, DType::i16}, {0x0c, DType::i32},
                                                  {0x0d, DType::f32}, {0x0e, DType::f64}};
  require(kTypes.contains(type), "it has the unknown IDX type ", int{type});
  sw::Shape shape(rank);
  for (int64_t& size : shape) size = input.read_unsigned(4, true);
  return read_values(input, kTypes.at(type), shape, true);
}

Array from_column_major(const Array& stored) {
  Array array = stored;
  const int width = sw::width_of(array.dtype);
  const sw::Tensor rows(nullptr, array.dtype, array.shape, sw::Memory::host);
  for (int64_t from = 0; from < stored.count(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < rows.rank(); rest /= rows.size(axis++))
      to += rest % rows.size(axis) * rows.stride(axis);
    std::copy_n(&stored.bytes[from * width], width, &array.bytes[to * width]);
  }
  return array;
}

Array read_npy(Input& input) {
  constexpr uint32_t kMaxHeaderBytes = 4096;
  static const std::map<std::string, DType> kTypes = {
      {"f8", DType::f64}, {"f4", DType::f32}, {"f2", DType::f16},
      {"i8", DType::i64}, {"i4", DType::i32}, {"i2", DType::i16},
      {"i1", DType::i8},  {"u1", DType::u8},  {"b1", DType::boolean}};

  const uint32_t length = input.read_unsigned(input.read(4)[2] == 1 ? 2 : 4, false);
  require(length <= kMaxHeaderBytes, "its header passes the limit of ", kMaxHeaderBytes, " bytes");
  const auto bytes = input.read(length);
  const std::string header(bytes.begin(), bytes.end());
  const auto field = [&](const std::string& key, const std::string& value) {
    std::smatch found;
    require(std::regex_search(header, found, std::regex("['\"]" + key + "['\"] *: *" + value)),
            "its header has no plain '", key, "'");
    return found.str(1);
  };

  const std::string type = field("descr", "['\"]([<>|=]\\w+)");
  require(kTypes.contains(type.substr(1)), "its dtype '", type,
          "' is not supported; save it as float16 to float64, int8 to int64, uint8 or bool");
  sw::Shape shape;
  std::istringstream sizes(
      std::regex_replace(field("shape", R"(\(([0-9, ]*)\))"), std::regex(","), " "));
  for (std::string size; sizes >> size;) {
    require(std::from_chars(size.data(), size.data() + size.size(), shape.emplace_back()).ec ==
                std::errc{},
            "its size ", size, " is too large");
  }
  Array array = read_values(input, kTypes.at(type.substr(1)), shape, type[0] == '>');
  return field("fortran_order", "(True|False)") == "True" ? from_column_major(array)
                                                          : std::move(array);
}

}  // namespace

Array Array::converted(sw::DType to) && {
  if (to == dtype) return std::move(*this);
  Array result{to, shape, std::vector<char>(count() * sw::width_of(to))};
  sw::convert_array(bytes.data(), dtype, result.bytes.data(), to, count());
  return result;
}

Array read_array(const std::filesystem::path& file) {
  try {
    Input input(file);
    const auto magic = input.read(4);
    if (std::string_view(magic.data(), 4) == "\x93NUM") return read_npy(input);
    require(magic[0] == 0 && magic[1] == 0, "it is neither an IDX nor a .npy file");
    return read_idx(input, magic[2], static_cast<uint8_t>(magic[3]));
  } catch (const sw::Error& error) {
    sw::refuse("cannot read ", file.string(), ": ", error.what());
  }
}

}  // namespace app
