#pragma once

#include <string>

#include "data/decimals.hpp"

namespace app {

// What the user says of their files. The rest is worked out.
struct CsvOptions {
  std::optional<bool> has_header;
  Decimal decimal = Decimal::unknown;
};

struct CsvLayout {
  char delimiter = ',';
  int64_t title_rows = 0;  // Above the header or the data, and not blank.
  bool has_header = false;
  bool may_be_numbered = false;  // Its first row is 0, 1, 2 and so on, as pandas names columns.
  int64_t columns = 0;
  Decimal decimal = Decimal::unknown;

  // From the start of a file. The last row of a `head` that is not the whole file may be cut.
  static CsvLayout of(std::string_view head, bool is_whole, const CsvOptions& options);
};

}  // namespace app
