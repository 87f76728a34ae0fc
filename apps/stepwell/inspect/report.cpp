#include <fmt/format.h>

#include "commands.hpp"
#include "inspect/charts.hpp"
#include "terminal.hpp"

namespace app {
namespace {

// The page has no script, and its policy lets none run and nothing load.
constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2733; max-width: 1100px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere } h2 { font-size: 15px; margin: 18px 0 4px }
p { margin: 4px 0; overflow-wrap: anywhere } .legend, .facts { color: #5b6775; font-size: 13px }
.fault { background: #fdeef0; border-left: 4px solid #d7263d; padding: 2px 14px 10px; margin: 14px 0 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 0 24px }
svg { width: 100%; display: block } text { font-size: 11px; fill: #5b6775 } .charts text { font-size: 15px }
.grid { stroke: #e3e7ec } .band { fill: #2b6cb0; opacity: .2 }
.line { fill: none; stroke: #2b6cb0; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round }
i { display: inline-block; width: 11px; height: 11px; margin: 0 3px 0 6px }
</style>
)";

constexpr size_t kMostCharts = 48;

std::string title_of(const std::string& metric) {
  static const std::map<std::string, std::string> kTitles = {
      {"loss", "Loss"},
      {"grad_norm", "Gradient norm"},
      {"loss_scale", "Loss scale"},
      {"skipped", "Skipped steps, in total"}};
  if (metric.starts_with("lr/")) return "Learning rate: " + metric.substr(3);
  return kTitles.contains(metric) ? kTitles.at(metric) : metric;
}

std::string fault_section(const Json& fault) {
  constexpr size_t kMostRowNumbers = 32;
  if (fault.is_null()) return "";
  std::string html = "<section class=\"fault\"><h2>The run halted</h2><p>" +
                     escaped(fault.value("message", "")) + "</p>";
  const auto rows = fault.value("rows", std::vector<int64_t>());
  if (!rows.empty()) {
    html += fmt::format(
        "<p class=\"facts\">Rows in its batch: {}{}</p>",
        fmt::join(std::span(rows).first(std::min(rows.size(), kMostRowNumbers)), ", "),
        rows.size() > kMostRowNumbers ? fmt::format(", … (fault.json has all {})", rows.size())
                                      : "");
  }
  HeatMap last_steps;
  for (const Json& row : fault.value("history", Json::array())) last_steps.add(row);
  if (!last_steps.empty()) html += "<h2>The steps up to it</h2>" + last_steps.html();
  return html + "</section>";
}

std::string charts_section(const RunReader& run, std::string& facts) {
  std::map<std::string, LineChart> charts;
  int64_t steps = 0;
  double skipped = 0;
  for (Rows rows = run.metrics(); rows; rows.next()) {
    steps = rows.step();
    skipped = static_cast<double>(steps) - number_in(*rows, "updates");
    for (const auto& item : (*rows).items()) {
      const std::string& key = item.key();
      if (key == "step" || key == "updates" ||
          (charts.size() >= kMostCharts && !charts.contains(key)))
        continue;
      charts[key].add(steps, key == "skipped"           ? skipped
                             : item.value().is_number() ? item.value().get<double>()
                                                        : NAN);
    }
  }
  facts = fmt::format("{} steps, {} skipped", steps, skipped);
  std::string html;
  for (const auto& [metric, chart] : charts) {
    html.insert(metric == "loss" ? 0 : html.size(),
                "<div><h2>" + escaped(title_of(metric)) + "</h2>" +
                    chart.svg(metric.starts_with("lr/")) + "</div>");
  }
  return "<section class=\"charts\">" + html + "</section>";
}

std::string tensors_section(const RunReader& run) {
  HeatMap map;
  for (Rows rows = run.statistics(); rows; rows.next()) map.add(*rows);
  return "<h2>Tensors, at each recorded step</h2>" +
         (map.empty()
              ? "<p class=\"facts\">None was recorded. List check_numerics among the hooks.</p>"
              : map.html());
}

}  // namespace

void report(const std::filesystem::path& folder) {
  const RunReader run(folder);
  std::string facts;
  const std::string charts = charts_section(run, facts);
  if (const Json summary = run.summary(); !summary.is_null()) {
    facts += ", on " + summary.value("device", "");
    const double accuracy = number_in(summary, "test_accuracy");
    if (!std::isnan(accuracy)) facts += fmt::format(". Test accuracy {:.4f}", accuracy);
  }
  const std::string name = escaped(std::filesystem::canonical(folder).filename().string());
  const std::string page = fmt::format(
      "{}<title>{}</title><h1>{}</h1><p class=\"facts\">{}.</p>\n{}\n{}\n{}\n</html>\n", kHead,
      name, name, escaped(facts), fault_section(run.fault()), charts, tensors_section(run));
  const std::filesystem::path path = folder / "report.html";
  if (!(std::ofstream(path) << page << std::flush))
    stepwell::fail("cannot write ", path.string(), ": ", std::strerror(errno));
  say("wrote " + path.string());
}

}  // namespace app
