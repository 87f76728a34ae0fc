#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <stepwell/attributes.hpp>
#include <stepwell/options.hpp>
#include <string>

namespace stepwell {

namespace detail {
class Document;
class OptionValues;
}  // namespace detail

// As JSON, in the form that Runtime::describe_plugins gives each op's options.
SW_API std::string describe_options(std::span<const Option> schema);

// A validated section of a config.
class SW_API Section {
 public:
  Value operator[](const std::string& option) const;  // Valid while the section is.

 private:
  friend class Config;
  std::shared_ptr<const detail::OptionValues> values_;
};

// A YAML document. Every error in it is thrown as an Error that names the file, line and key.
class SW_API Config {
 public:
  // Paths in it are relative to the file.
  static Config from_file(const std::filesystem::path& file);
  // Paths in it are relative to the working directory.
  static Config from_string(const std::string& yaml);

  Config(const Config& other);
  Config& operator=(const Config& other);
  ~Config();

  // Replaces one value: set("hooks.adamw.lr", "1e-4"). Paths are relative to the working directory.
  void set(const std::string& key, const std::string& yaml);

  // Changes the default of an option, in each hook that has it and whose type matches the pattern.
  void set_default(const std::string& hook_pattern, const std::string& option,
                   const std::string& yaml);

  // For data_parallel, instead of all the ranks that MPI started: a pointer to an MPI_Comm, and
  // optionally an ncclComm_t of the same ranks. They must stay valid until prepare() returns.
  void set_communicator(const void* mpi_comm, void* nccl_comm = nullptr);

  // Validates a top-level section that belongs to the caller. A runtime ignores the sections
  // that were read this way, and `data`, `model` and `train`; it refuses any other unknown key.
  Section section(const std::string& name, std::span<const Option> schema);

 private:
  friend class Runtime;
  explicit Config(std::unique_ptr<detail::Document> document);
  std::unique_ptr<detail::Document> document_;
};

}  // namespace stepwell
