#include "run_folder/tensorboard.hpp"

#include <fmt/format.h>

#include <bit>
#include <boost/crc.hpp>
#include <chrono>
#include <protozero/pbf_writer.hpp>

#include "run_folder/json_text.hpp"

namespace stepwell::detail {
namespace {

using protozero::pbf_writer;

// Field numbers in TensorBoard's event.proto and summary.proto.
enum Event { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum Summary { kValue = 1 };
enum SummaryValue { kTag = 1, kSimpleValue = 2 };
enum SessionLog { kStatus = 1 };
constexpr int kStatusStart = 1;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <class T>
std::string bytes_of(T value) {
  return {std::bit_cast<std::array<char, sizeof(T)>>(value).data(), sizeof(T)};
}

// The bytes, and then their CRC-32C as TFRecord masks it.
std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes +
         bytes_of(std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + uint32_t{0xa282ead8});
}

}  // namespace

template <class Fill>
void EventFile::write_event(int64_t step, const Fill& fill) {
  std::string bytes;
  pbf_writer event(bytes);
  event.add_double(kWallTime, seconds_now());
  event.add_int64(kStep, step);
  fill(event);
  file_.write(with_checksum(bytes_of(uint64_t{bytes.size()})) + with_checksum(bytes));
}

EventFile::EventFile(const std::filesystem::path& folder, int64_t first_step)
    : file_(folder / fmt::format("events.out.tfevents.{:.6f}.stepwell", seconds_now())) {
  write_event(0, [](pbf_writer& event) { event.add_string(kFileVersion, "brain.Event:2"); });
  write_event(first_step, [](pbf_writer& event) {
    pbf_writer(event, kSessionLog).add_enum(kStatus, kStatusStart);
  });
}

void EventFile::append(int64_t step,
                       const std::vector<std::pair<std::string_view, double>>& scalars) {
  write_event(step, [&](pbf_writer& event) {
    pbf_writer summary(event, kSummary);
    for (const auto& [name, number] : scalars) {
      pbf_writer value(summary, kValue);
      value.add_string(kTag, valid_utf8(name));
      value.add_float(kSimpleValue, static_cast<float>(number));
    }
  });
}

}  // namespace stepwell::detail
