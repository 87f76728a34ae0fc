#include "support/numbers.hpp"

#include <random>

namespace test {
namespace {

struct Format {
  int mantissa, exponent;

  int bias() const { return (1 << (exponent - 1)) - 1; }
  uint64_t top() const { return (uint64_t{1} << exponent) - 1; }
};

std::optional<Format> format_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return Format{52, 11};
    case DType::f32: return Format{23, 8};
    case DType::f16: return Format{10, 5};
    case DType::bf16: return Format{7, 8};
    default: return std::nullopt;
  }
}

int binade(double value, Format format) { return std::max(std::ilogb(value), 1 - format.bias()); }

uint64_t bits_of(double value, DType dtype) {
  const auto format = format_of(dtype);
  if (!format) return static_cast<int64_t>(value);
  const double size = std::fabs(rounded(value, dtype));
  uint64_t bits = 0;
  if (!std::isfinite(size)) {
    bits = format->top() << format->mantissa |
           (std::isnan(size) ? uint64_t{1} << (format->mantissa - 1) : 0);
  } else if (size != 0) {
    // A normal number's leading one carries into the exponent field.
    const int power = binade(size, *format);
    bits = (static_cast<uint64_t>(power + format->bias() - 1) << format->mantissa) +
           static_cast<uint64_t>(std::ldexp(size, format->mantissa - power));
  }
  return bits | static_cast<uint64_t>(std::signbit(value)) << (format->mantissa + format->exponent);
}

double value_of(uint64_t bits, DType dtype) {
  const int unused = 64 - 8 * sw::width_of(dtype);
  const auto format = format_of(dtype);
  if (!format) {
    return dtype == DType::u8 ? static_cast<double>(bits)
                              : static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  }
  const uint64_t one = uint64_t{1} << format->mantissa;
  const uint64_t fraction = bits & (one - 1);
  const uint64_t field = bits >> format->mantissa & format->top();
  double size =
      std::ldexp(static_cast<double>(field > 0 ? one + fraction : fraction),
                 std::max(static_cast<int>(field), 1) - format->bias() - format->mantissa);
  if (field == format->top()) size = fraction != 0 ? NAN : INFINITY;
  return (bits << unused >> 63) != 0 ? -size : size;
}

}  // namespace

double rounded(double value, DType dtype) {
  const auto format = format_of(dtype);
  if (!format || !std::isfinite(value) || value == 0) return value;
  const int last_place = binade(value, *format) - format->mantissa;
  const double near = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return near != 0 && std::ilogb(near) > format->bias() ? value * INFINITY : near;
}

Values rounded(Values values, DType dtype) {
  for (double& value : values) value = rounded(value, dtype);
  return values;
}

double epsilon(DType dtype) {
  const auto format = format_of(dtype);
  return format ? std::ldexp(1.0, -format->mantissa) : 0;
}

Bytes encode(const Values& values, DType dtype) {
  const int width = sw::width_of(dtype);
  Bytes bytes(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = bits_of(values[i], dtype);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

Values decode(const Bytes& bytes, DType dtype) {
  const int width = sw::width_of(dtype);
  Values values(bytes.size() / width);
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * width], width);
    values[i] = value_of(bits, dtype);
  }
  return values;
}

Values normal(int64_t count, uint64_t seed, DType dtype, double scale) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> distribution(0, scale);
  Values values(count);
  for (double& value : values) value = rounded(distribution(random), dtype);
  return values;
}

Values integers(int64_t count, int64_t bound, uint64_t seed) {
  std::mt19937_64 random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() % bound);
  return values;
}

}  // namespace test
