#pragma once

#include <filesystem>
#include <fstream>

#include "support/numbers.hpp"

namespace test {

namespace fs = std::filesystem;

// The folder with bin/, lib/ and fixtures/.
inline fs::path build_folder() {
  return fs::canonical("/proc/self/exe").parent_path().parent_path();
}
inline std::string fixture(const std::string& name) {
  return build_folder() / "fixtures" / (name + ".so");
}

inline std::string read_file(const fs::path& path) {
  return sw::concat(std::ifstream(path, std::ios::binary).rdbuf());
}

// A new folder, which is removed afterwards.
class Scratch {
 public:
  Scratch() {
    std::string pattern = fs::temp_directory_path() / "stepwell-test-XXXXXX";
    path = fs::canonical(mkdtemp(pattern.data()));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path operator/(const std::string& name) const { return path / name; }
  fs::path write(const std::string& name, const std::string& contents) const {
    fs::create_directories((path / name).parent_path());
    std::ofstream(path / name, std::ios::binary) << contents;
    return path / name;
  }

  fs::path path;
};

inline std::string as_text(const Bytes& bytes) { return {bytes.begin(), bytes.end()}; }

inline std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                       const char* fortran = "False") {
  const std::string header = sw::concat("{'descr': '", type, "', 'fortran_order': ", fortran,
                                        ", 'shape': (", shape, "), }\n");
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         data;
}

inline std::string safetensors(const std::string& header, const std::string& data) {
  return as_text(encode({static_cast<double>(header.size())}, DType::i64)) + header + data;
}

}  // namespace test
