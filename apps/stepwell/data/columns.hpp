// Which columns of a table are its features and its label.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace app {

class Header {
 public:
  Header(std::string file, int64_t count, std::vector<std::string> names);

  // "Sepal Length" and "sepal_length" name one column, unless the file has both.
  std::optional<int64_t> named(const std::string& name) const;
  // `key` is a name, or a number from 0; negative ones count from the end.
  int64_t find(const std::string& key, const char* option) const;

  const std::string file;
  const int64_t count;
  const std::vector<std::string> names;  // Empty if it has none.

 private:
  std::unordered_multimap<std::string, int64_t> exact_, loose_;
};

struct Columns {
  int64_t count = 0;
  std::vector<std::string> names;  // Of all, if the file has them.
  std::vector<int64_t> features;
  std::optional<int64_t> label;

  // In the training file. Columns with no name hold row numbers, and are left out.
  static Columns choose(const Header& header, const std::optional<std::string>& label,
                        const std::vector<std::string>& ignored);
  // The same columns in another file: by name if both have names, and otherwise by place. That one
  // may lack the label, or have it in the column `other_label`.
  Columns find_in(const Header& header, const std::optional<std::string>& other_label) const;

  std::vector<std::string> feature_names() const;
};

}  // namespace app
