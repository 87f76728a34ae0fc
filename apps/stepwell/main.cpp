#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "bench.hpp"
#include "commands.hpp"
#include "terminal.hpp"

namespace {

namespace sw = stepwell;

constexpr int kFailed = 1;
constexpr int kBadInput = 2;
constexpr int kNumericFault = 3;

struct Arguments {
  app::TrainRequest train;
  app::PredictRequest predict;
  std::vector<std::string> settings;
  bench::Request bench;
  std::filesystem::path first, second;
  double tolerance = 0.01;
  bool json = false, markdown = false;

  app::ListFormat format() const { return json ? app::ListFormat::json : app::ListFormat::text; }

  sw::Config config() const {
    sw::Config config = train.config_file.empty() ? sw::Config::from_string("device: cpu")
                                                  : sw::Config::from_file(train.config_file);
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      sw::require(equals != std::string::npos, "--set takes KEY=YAML, not '", setting, "'");
      config.set(setting.substr(0, equals), setting.substr(equals + 1));
    }
    return config;
  }
};

void add_predict(CLI::App& cli, app::PredictRequest& request) {
  CLI::App* predict = cli.add_subcommand("predict", "Print each row's label and probabilities");
  app::Source& source = request.source;
  predict->add_option("RUN", request.run, "A run's folder, or its checkpoint")->required();
  predict->add_option("FILE", source.file, "Rows, with or without their labels")->required();
  predict->add_option("--labels", source.labels_file, "A file with their labels");
  predict->add_option("--label-column", source.label_column, "If it is not as in training");
  predict->add_option("--header", source.csv.has_header, "true or false, as data.header");
  predict
      ->add_option_function<std::string>(
          "--decimal",
          [&](const std::string& mark) { source.csv.decimal = app::decimal_named(mark); },
          "As data.decimal")
      ->check(CLI::IsMember({"point", "comma"}));
  predict->add_option("--features-tensor", source.features_tensor, "As data.features_tensor");
  predict->add_option("--labels-tensor", source.labels_tensor, "As data.labels_tensor");
  predict->add_option("--device", request.device, "auto, cpu, cuda or cuda:N");
  predict->callback([&] { app::predict(request); });
}

void add_commands(CLI::App& cli, Arguments& arguments) {
  const auto with_config = [&](const char* name, const char* help, bool required) {
    CLI::App* command = cli.add_subcommand(name, help);
    command->add_option("CONFIG", arguments.train.config_file, "A YAML file")->required(required);
    command->add_option("--set", arguments.settings, "Replace a value, as in hooks.adamw.lr=1e-4")
        ->type_name("KEY=YAML")
        ->allow_extra_args(false);
    return command;
  };

  CLI::App* train = with_config("train", "Train a model, and write the run's folder", true);
  train->add_option("--output", arguments.train.output,
                    "The run's folder; by default a new one under runs/");
  CLI::Option* resume =
      train->add_flag("--resume", arguments.train.resume, "Go on from the run's newest state");
  train->add_option("--from", arguments.train.from, "Go on from this checkpoint instead")
      ->needs(resume);
  train->callback([&] { app::train(arguments.config(), arguments.train); });

  add_predict(cli, arguments.predict);

  with_config("validate", "Check a config and its data, and print it with every default", true)
      ->callback([&] { app::validate(arguments.config()); });

  CLI::App* plugins =
      with_config("plugins", "List the ops and hooks, with a config's plugins too", false);
  plugins->add_flag("--json", arguments.json, "Print JSON");
  plugins->add_flag("--markdown", arguments.markdown, "Print the reference page")
      ->excludes("--json");
  plugins->callback([&] {
    arguments.markdown ? app::print_reference(arguments.config())
                       : app::list_plugins(arguments.config(), arguments.format());
  });

  CLI::App* test_plugin = cli.add_subcommand("test-plugin", "Check that a plugin keeps the rules");
  test_plugin->add_option("FILE", arguments.first, "A plugin's .so file")->required();
  test_plugin->callback([&] { app::test_plugin(arguments.first); });

  CLI::App* check = cli.add_subcommand("check", "Print the statistics of each tensor in a file");
  check->add_option("FILE", arguments.first, "A .npy or .safetensors file")->required();
  check->add_flag("--json", arguments.json, "Print JSON");
  check->callback([&] { app::check_file(arguments.first, arguments.format()); });

  CLI::App* compare =
      cli.add_subcommand("compare", "Say where two runs part, and what overflows or underflows");
  compare->add_option("RUN", arguments.first, "A run's folder")->required();
  compare->add_option("OTHER", arguments.second, "Another")->required();
  compare->add_option("--tolerance", arguments.tolerance, "The relative difference that counts")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  compare->callback([&] { app::compare(arguments.first, arguments.second, arguments.tolerance); });

  CLI::App* report = cli.add_subcommand("report", "Write RUN/report.html");
  report->add_option("RUN", arguments.first, "A run's folder")->required();
  report->callback([&] { app::report(arguments.first); });

  CLI::App* bench = cli.add_subcommand("bench", "Time the benchmark cases");
  bench->add_option("FILTER", arguments.bench.filters,
                    "Only cases whose names begin so, or match this pattern");
  bench->add_option("--device", arguments.bench.device, "auto, cpu, cuda or cuda:N");
  bench
      ->add_option("--optimizer", arguments.bench.optimizer,
                   "Add step-TYPE/gpt2, for an optimizer in STEPWELL_PLUGIN_PATH")
      ->type_name("TYPE");
  bench->add_option("--sweep", arguments.bench.sweep, "Time random shapes instead")
      ->type_name("SEED");
  bench->add_option("--count", arguments.bench.count, "How many of them")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  bench->add_flag("--json", arguments.bench.json, "Print JSON");
  bench->callback([&] { bench::run(arguments.bench); });
}

int run(int argc, char** argv) {
  sw::set_log_sink([](sw::Severity severity, const std::string& line) {
    severity == sw::Severity::info ? app::say(line) : app::warn(line);
  });
  CLI::App cli("Stepwell: everything in a training step except the model.", "stepwell");
  cli.set_version_flag("--version", STEPWELL_VERSION);
  cli.require_subcommand(1);
  Arguments arguments;
  add_commands(cli, arguments);
  try {
    cli.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return cli.exit(error) == 0 ? 0 : kBadInput;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const sw::Error& error) {
    app::complain(error.what());
    if (error.kind() == sw::Error::Kind::fault) return kNumericFault;
    return error.kind() == sw::Error::Kind::input ? kBadInput : kFailed;
  } catch (const nlohmann::json::exception& error) {
    app::complain(std::string("a file in the run's folder is not as Stepwell writes it: ") +
                  error.what());
    return kBadInput;
  } catch (const std::bad_alloc&) {
    app::complain("out of memory");
    return kFailed;
  } catch (const std::exception& error) {
    app::complain(error.what());
    return kFailed;
  }
}
