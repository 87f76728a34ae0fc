#include "checkpoint/safetensors.hpp"

#include <fmt/format.h>

#include <bit>
#include <nlohmann/json.hpp>
#include <stepwell/json_limits.hpp>

namespace stepwell {
namespace detail {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxLevels = 8, kMaxItems = 64;
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr const char* kMetadataKey = "__metadata__";

constexpr std::pair<DType, std::string_view> kNames[] = {
    {DType::f64, "F64"},     {DType::f32, "F32"},        {DType::f16, "F16"},
    {DType::bf16, "BF16"},   {DType::f8e4m3, "F8_E4M3"}, {DType::f8e5m2, "F8_E5M2"},
    {DType::c64, "C64"},     {DType::i64, "I64"},        {DType::i32, "I32"},
    {DType::i16, "I16"},     {DType::i8, "I8"},          {DType::u8, "U8"},
    {DType::boolean, "BOOL"}};

StoredTensor parse_tensor(const std::string& name, const Json& entry) {
  const Json& offsets = entry.at("data_offsets");
  StoredTensor stored{name,          entry.at("dtype"), std::nullopt, entry.at("shape"),
                      offsets.at(0), offsets.at(1)};
  for (const auto& [dtype, dtype_name] : kNames) {
    if (dtype_name == stored.dtype_name) stored.dtype = dtype;
  }
  require(
      stored.begin <= stored.end &&
          (!stored.dtype || Tensor(nullptr, *stored.dtype, stored.shape, Memory::host).bytes() ==
                                stored.end - stored.begin),
      "the size of '", name, "' does not fit its shape");
  return stored;
}

void parse(SafetensorsHeader& header, uint64_t data_bytes) {
  require_modest_json(std::string_view(header.bytes).substr(kLengthBytes), kMaxLevels, kMaxItems,
                      "its header");
  const Json root = Json::parse(header.bytes.begin() + kLengthBytes, header.bytes.end());
  require(root.is_object(), "its header is not a JSON object");
  for (const auto& [name, entry] : root.items()) {
    if (name != kMetadataKey) {
      header.tensors.push_back(parse_tensor(name, entry));
    } else if (!entry.is_null()) {
      header.metadata = entry.get<Metadata>();
    }
  }
  std::ranges::sort(header.tensors, {},
                    [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  uint64_t covered = 0;
  for (const StoredTensor& stored : header.tensors) {
    require(stored.begin == covered, "the bytes of '", stored.name, "' overlap or leave a gap");
    covered = stored.end;
  }
  require(covered == data_bytes,
          covered > data_bytes ? "it is truncated: " : "it is too long: ", "its tensors have ",
          covered, " bytes, and it holds ", data_bytes);
}

}  // namespace

std::optional<std::string_view> safetensors_name(DType dtype) {
  const auto* found = std::ranges::find(kNames, dtype, &std::pair<DType, std::string_view>::first);
  return found != std::end(kNames) ? std::optional(found->second) : std::nullopt;
}

SafetensorsHeader SafetensorsHeader::read(const File& file) {
  const std::string invalid = file.path().string() + " is not a valid safetensors file: ";
  std::array<char, kLengthBytes> length_bytes{};
  file.read(0, length_bytes);
  const auto length = std::bit_cast<uint64_t>(length_bytes);
  require(length <= kMaxHeaderBytes, invalid, "its header would pass the limit of ",
          kMaxHeaderBytes, " bytes");
  require(kLengthBytes + length <= file.size(), invalid, "it is truncated");
  SafetensorsHeader header;
  header.bytes.resize(kLengthBytes + length);
  file.read(0, header.bytes);
  try {
    parse(header, file.size() - header.bytes.size());
  } catch (const std::exception& error) {
    refuse(invalid, error.what());
  }
  return header;
}

void SafetensorsHeader::add(const std::string& name, const Tensor& tensor) {
  const auto dtype_name = safetensors_name(tensor.dtype());
  require(dtype_name && name != kMetadataKey, "safetensors cannot hold '", name, "', which is ",
          tensor);
  const uint64_t begin = tensors.empty() ? 0 : tensors.back().end;
  tensors.push_back({name, std::string(*dtype_name), tensor.dtype(), tensor.shape(), begin,
                     begin + tensor.bytes()});
}

void SafetensorsHeader::encode() {
  Json root = {{kMetadataKey, metadata}};
  for (const StoredTensor& stored : tensors) {
    root[stored.name] = {{"dtype", stored.dtype_name},
                         {"shape", stored.shape},
                         {"data_offsets", {stored.begin, stored.end}}};
  }
  std::string text;
  try {
    text = root.dump();
  } catch (const Json::type_error& error) {
    refuse("the names and metadata in a checkpoint must be UTF-8: ", error.what());
  }
  text.resize(ceil_div(text.size(), kLengthBytes) * kLengthBytes, ' ');  // Aligns the tensors.
  require(text.size() <= kMaxHeaderBytes, "the checkpoint's header passes the limit of ",
          kMaxHeaderBytes, " bytes");
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  bytes = std::string(length.begin(), length.end()) + text;
}

}  // namespace detail

std::string StoredTensor::describe() const {
  return fmt::format("{} [{}]", dtype_name, fmt::join(shape, ", "));
}

std::vector<StoredTensor> list_safetensors(const std::filesystem::path& file) {
  auto header = detail::SafetensorsHeader::read(detail::File::open(file));
  for (StoredTensor& stored : header.tensors) {
    stored.begin += header.bytes.size();
    stored.end += header.bytes.size();
  }
  return std::move(header.tensors);
}

Metadata read_metadata(const std::filesystem::path& file) {
  return detail::SafetensorsHeader::read(detail::File::open(file)).metadata;
}

}  // namespace stepwell
