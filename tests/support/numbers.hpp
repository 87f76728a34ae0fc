// Encodings worked out from their definitions, apart from the conversions that are under test.
#pragma once

#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

namespace test {

using sw::DType;
using Values = std::vector<double>;
using Bytes = std::vector<uint8_t>;

// The nearest value that the dtype has, with ties to even.
double rounded(double value, DType dtype);
Values rounded(Values values, DType dtype);
// The distance between neighbours at 1; zero for integers.
double epsilon(DType dtype);

Bytes encode(const Values& values, DType dtype);
Values decode(const Bytes& bytes, DType dtype);

Values normal(int64_t count, uint64_t seed, DType dtype = DType::f64, double scale = 1);
Values integers(int64_t count, int64_t bound, uint64_t seed);

}  // namespace test
