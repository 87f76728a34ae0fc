// table_importer DEVICE HANDLE opens a shared table of f32. For each row number on its input, it
// prints that row's last value. It closes the table at the end of its input.
#include <iostream>
#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

int main(int argc, char** argv) try {
  sw::require(argc == 3, "usage: table_importer DEVICE HANDLE");
  sw::Runtime runtime(sw::Config::from_string(sw::concat("device: ", argv[1])));
  const sw::Table table = runtime.open_table(argv[2]);
  const sw::Tensor index = runtime.allocate(sw::DType::i64, {1});
  const sw::Tensor row = runtime.allocate(table.dtype(), {1, table.size(1)});
  const sw::Op gather = runtime.plan("gather_rows", {table, index}, {row});
  std::vector<float> values(row.count());
  for (int64_t wanted = 0; std::cin >> wanted;) {
    runtime.upload(index, &wanted);
    gather.enqueue();
    runtime.download(values.data(), row);
    std::cout << values.back() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cout << error.what() << '\n' << std::flush;
  return 1;
}
