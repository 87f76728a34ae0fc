#include "data/array.hpp"

#include <zlib.h>

#include "support/files.hpp"
#include "support/harness.hpp"

namespace test {
namespace {

using namespace std::string_literals;

class Arrays : public testing::Test {
 protected:
  Values read(const std::string& contents, const Shape& shape) {
    const app::Array array = app::read_array(app::InputFile(scratch.write("file", contents)));
    EXPECT_EQ(array.shape, shape);
    return decode({array.bytes.begin(), array.bytes.end()}, array.dtype);
  }
  std::string refusal(const std::string& contents) {
    return error_of([&] { app::read_array(app::InputFile(scratch.write("file", contents))); });
  }
  std::string gzipped(const std::string& contents) {
    gzFile file = gzopen((scratch / "packed").c_str(), "wb");
    gzfwrite(contents.data(), 1, contents.size(), file);
    gzclose(file);
    return read_file(scratch / "packed");
  }

  Scratch scratch;
};

TEST_F(Arrays, IdxIsReadGzippedOrNot) {
  const std::string bytes = "\0\0\x08\x02\0\0\0\x02\0\0\0\x01\x07\xff"s;
  EXPECT_EQ(read(bytes, {2, 1}), (Values{7, 255}));
  EXPECT_EQ(read(gzipped(bytes), {2, 1}), (Values{7, 255}));
  EXPECT_EQ(read("\0\0\x0b\x01\0\0\0\x01\xff\xfe"s, {1}), Values{-2});
}

TEST_F(Arrays, NpyIsReadInEitherByteOrderAndMemoryOrder) {
  const std::string data = as_text(encode({1, 2, 3, 4, 5, 6}, DType::f32));
  EXPECT_EQ(read(gzipped(npy("<f4", "2, 3", data)), {2, 3}), (Values{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(read(npy("<f4", "2, 3", data, "True"), {2, 3}), (Values{1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(read(npy("|u1", "2, 2, 2", "\1\2\3\4\5\6\7\10", "True"), {2, 2, 2}),
            (Values{1, 5, 3, 7, 2, 6, 4, 8}));
  EXPECT_EQ(read(npy(">i2", "1,", "\x01\x02"), {1}), Values{258});
}

TEST_F(Arrays, ABadFileIsRefusedWithItsCause) {
  EXPECT_THAT(refusal("a,b\n1,2\n"), HasSubstr("file: it is neither an IDX nor a .npy file"));
  EXPECT_THAT(refusal(npy("<f4", "3,", "12345678")), HasSubstr("truncated"));
  EXPECT_THAT(refusal(npy("<f4", "1,", "12345678")), HasSubstr("more data than its header says"));
  EXPECT_THAT(refusal(npy("<f4", "1000000000000, 1000", "1234")), HasSubstr("passes the limit"));
  EXPECT_THAT(refusal(npy("<f4", "99999999999999999999,", "")), HasSubstr("too large"));
  EXPECT_THAT(refusal(npy("<f4", "9999999999, 9999999999, 0", "")), HasSubstr("limit of 2^63"));
  EXPECT_THAT(refusal(npy("|O", "1,", "")), HasSubstr("dtype '|O' is not supported"));
  std::string damaged = gzipped(npy("|u1", "4,", "abcd"));
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_THAT(refusal(damaged), HasSubstr("incorrect data check"));
  EXPECT_THAT(error_of([&] { app::read_array(app::InputFile(scratch / "none.npy")); }),
              HasSubstr("none.npy: No such file"));
}

}  // namespace
}  // namespace test
