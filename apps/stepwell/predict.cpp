#include <csv.h>
#include <fmt/format.h>

#include <stepwell/safetensors.hpp>

#include "commands.hpp"
#include "data/encoding.hpp"
#include "data/examples.hpp"
#include "scorer.hpp"

namespace app {
namespace {

namespace fs = std::filesystem;

// Each layer's weight and bias. A load checks the file's version and checksum.
std::vector<sw::Tensor> load_layers(sw::Runtime& runtime, const fs::path& checkpoint) {
  const auto stored = sw::list_safetensors(checkpoint);
  std::vector<sw::Tensor> parameters;
  for (;;) {
    const std::string name = fmt::format("fc{}.{}", parameters.size() / 2 + 1,
                                         parameters.size() % 2 == 0 ? "weight" : "bias");
    const auto found = std::ranges::find(stored, name, &sw::StoredTensor::name);
    if (found == stored.end() || !found->dtype) break;
    runtime.add_state(name, parameters.emplace_back(runtime.allocate(*found->dtype, found->shape)));
  }
  sw::require(!parameters.empty(), checkpoint.string(),
              " is not of an mlp, which is the only model that predicts from rows");
  sw::set_log_sink([](sw::Severity, const std::string&) {});  // It would miss the optimizer.
  runtime.prepare();
  runtime.load(checkpoint);
  return parameters;
}

std::string as_cell(const std::string& text) {
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string cell(2 * text.size() + 2, '\0');
  cell.resize(csv_write(cell.data(), cell.size(), text.data(), text.size()));
  return cell;
}

void append_probabilities(std::string& line, std::span<const float> logits) {
  const float peak = std::ranges::max(logits);
  float sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  for (const float logit : logits)
    fmt::format_to(std::back_inserter(line), ",{:.6f}", std::exp(logit - peak) / sum);
}

void write_out(const std::string& text, bool flushes = false) {
  if (std::fputs(text.c_str(), stdout) == EOF || (flushes && std::fflush(stdout) == EOF))
    sw::fail("cannot write the predictions: ", std::strerror(errno));
}

}  // namespace

void predict(const PredictRequest& request) {
  const fs::path checkpoint =
      fs::is_directory(request.run) ? request.run / "checkpoint.safetensors" : request.run;
  sw::Config config = sw::Config::from_string("");
  config.set("device", request.device);
  sw::Runtime runtime(config);
  const auto parameters = load_layers(runtime, checkpoint);
  const auto encoding = Encoding::of_checkpoint(checkpoint);
  sw::require(encoding && std::ssize(encoding->classes) == parameters.back().count(),
              checkpoint.string(), " does not have its labels, as one from `stepwell train` does");
  Source source = request.source;
  source.needs_labels = false;
  Examples examples = read_examples(source, &encoding->columns);
  const auto labels = examples.labels.numbered(encoding->classes);
  const Scorer scorer(runtime, parameters, encoding->standardized(std::move(examples.features)),
                      encoding->scale);

  std::string line = "label";
  for (const std::string& name : encoding->classes) line += "," + as_cell("p(" + name + ")");
  write_out(line + "\n");
  int64_t correct = 0;
  scorer.score([&](int64_t row, std::span<const float> logits) {
    if (!std::ranges::all_of(logits, [](float x) { return std::isfinite(x); })) {
      throw sw::Error(
          sw::Error::Kind::fault,
          sw::concat(source.file, ": the model overflows on row ", row, " of its data"));
    }
    const int32_t best = best_class(logits);
    correct += !labels.empty() && labels[row] == best ? 1 : 0;
    line = as_cell(encoding->classes[best]);
    append_probabilities(line, logits);
    write_out(line += '\n');
  });
  write_out("", true);
  const int64_t labelled = std::ssize(labels) - std::ranges::count(labels, Labels::kAbsent);
  if (labelled == 0) return;
  fmt::print(stderr, "accuracy {:.4f}: {} of {} labelled rows\n",
             static_cast<double>(correct) / static_cast<double>(labelled), correct, labelled);
}

}  // namespace app
