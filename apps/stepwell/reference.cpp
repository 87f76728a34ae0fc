// The reference page, from the same schemas that validate a config.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "data/dataset.hpp"
#include "job.hpp"

namespace app {
namespace {

using Json = nlohmann::json;

std::string cell(const Json& text) {
  std::string escaped;
  for (const char c : sw::printable(text.get<std::string>())) {
    if (std::string_view("|*<\\").contains(c)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

void print_options(const std::vector<Json>& options) {
  if (options.empty()) return;
  fmt::print("\n| Option | Default | Takes | Meaning |\n|---|---|---|---|\n");
  for (const Json& option : options) {
    fmt::print("| `{}` | {} | {} | {}{} |\n", option.at("name").get<std::string>(),
               option.at("required") ? "required" : cell(option.at("default")),
               cell(option.at("type")), cell(option.at("help")), option.at("live") ? " Live." : "");
  }
}

// A long run of options that an earlier entry ends with too is shown only there.
void print_entries(const char* title, const Json& entries) {
  constexpr int64_t kLongRun = 8;
  fmt::print("\n## {}\n", title);
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    fmt::print("\n### {}\n\n{}\n", cell(entry->at("name")), cell(entry->at("help")));
    if (entry->contains("dtypes")) {
      const auto dtypes = entry->at("dtypes").front().get<std::vector<std::string>>();
      fmt::print("Dtypes: {}.\n",
                 dtypes.size() == SW_DTYPE_COUNT ? "all" : fmt::to_string(fmt::join(dtypes, ", ")));
    }
    std::vector<Json> options = entry->at("options");
    std::string note;
    for (auto earlier = entries.begin(); earlier != entry && note.empty(); ++earlier) {
      const Json& theirs = earlier->at("options");
      const auto shared =
          std::mismatch(options.rbegin(), options.rend(), theirs.rbegin(), theirs.rend()).first;
      if (shared - options.rbegin() < kLongRun) continue;
      note = fmt::format("\nIt also has the options of `{}` from `{}` on.\n",
                         earlier->at("name").get<std::string>(),
                         shared.base()->at("name").get<std::string>());
      options.erase(shared.base(), options.end());
    }
    print_options(options);
    fmt::print("{}", note);
  }
}

}  // namespace

void print_reference(const sw::Config& config) {
  const Json all = Json::parse(sw::Runtime(config).describe_plugins());
  fmt::print(
      "# Reference\n\n`stepwell plugins --markdown` writes this page. A live option can change "
      "during a "
      "run, through\n`set_hyperparameter`. An embedded runtime ignores `data`, `model` and "
      "`train`.\n"
      "\n## Top-level keys\n");
  print_options(all.at("settings"));
  using Schema = std::pair<const char*, std::span<const sw::Option>>;
  for (const auto& [name, schema] :
       {Schema{"data", kDataOptions}, {"model", kModelOptions}, {"train", kTrainOptions}}) {
    fmt::print("\n## {}\n", name);
    print_options(Json::parse(sw::describe_options(schema)));
  }
  print_entries("Hooks", all.at("hooks"));
  print_entries("Ops", all.at("ops"));
}

}  // namespace app
