#include "checkpoint/checkpoint.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>
#include <set>

#include "checkpoint/safetensors.hpp"
#include "checkpoint/transfer.hpp"
#include "session.hpp"
#include "support/log.hpp"

namespace stepwell::detail {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kOwnPrefix = "stepwell.";
constexpr const char* kVersionKey = "stepwell.version";
constexpr const char* kChecksumKey = "stepwell.checksum";
constexpr const char* kRunKey = "stepwell.run";
constexpr const char* kVersion = "1";
constexpr std::string_view kBlankChecksum = "0000000000000000";

class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(state_.get()); }
  void add(std::span<const char> bytes) {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  }
  std::string text() const { return fmt::format("{:016x}", XXH3_64bits_digest(state_.get())); }

 private:
  std::shared_ptr<XXH3_state_t> state_{XXH3_createState(), XXH3_freeState};
};

// Everything about the run that is not a tensor.
Json describe_run(const Session& session) {
  const sw_step step = session.state.read();
  Json run = {{"steps", step.steps},
              {"updates", step.updates},
              {"seed", session.seed()},
              {"hooks", Json::object()},
              {"memory_orders", Json::object()}};
  for (const Pipeline::Hook& hook : session.pipeline.hooks()) {
    Json& options = run["hooks"][hook.context->name] = {{"type", hook.definition->schema->name}};
    for (const auto& entry : hook.context->options.entries()) {
      options[entry.option.name] = fmt::to_string(fmt::join(entry.strings, ", "));
    }
  }
  // Blocks are runs of memory, so their state means nothing in another order.
  for (const Named& named : session.tensors.all()) {
    if (named.extent != SW_PER_BLOCK || named.weight->tensor.is_contiguous()) continue;
    run["memory_orders"][named.name] = named.weight->tensor.memory_order();
  }
  return run;
}

struct Saved {
  const Named* named;
  Tensor tensor;
  bool is_sharded;
};

std::vector<Saved> saved_tensors(const Session& session) {
  // The same on every rank, as it covers only what prepare() declared.
  std::vector<char> sharded;
  for (const Named& named : session.tensors.all()) {
    if (session.tensors.is_published(named)) sharded.push_back(named.part ? 1 : 0);
  }
  session.group.merge_bits(sharded.data(), sharded.size());
  std::vector<Saved> tensors;
  for (const Named& named : session.tensors.all()) {
    if (!named.has(SW_ROLE_SAVED)) continue;
    sw_tensor view = named.tensor.abi();
    if (named.has(SW_ROLE_STAGED)) view.data = session.state.last_good(view.data);
    tensors.push_back(
        {&named, Tensor(view), session.tensors.is_published(named) && sharded[named.abi.id] != 0});
  }
  // The widest first, so that each is aligned for readers that map the file.
  std::ranges::stable_sort(tensors, {},
                           [](const Saved& saved) { return -width_of(saved.tensor.dtype()); });
  return tensors;
}

void verify(const File& file, const SafetensorsHeader& header, const Transfer& transfer) {
  const std::string name = file.path().string();
  const Metadata& metadata = header.metadata;
  require(metadata.contains(kVersionKey) && metadata.contains(kChecksumKey) &&
              metadata.contains(kRunKey),
          name,
          " is not a Stepwell checkpoint; for its weights alone use load_weights, or model.init");
  require(metadata.at(kVersionKey) == kVersion, name, " has format version ",
          metadata.at(kVersionKey), ", and this Stepwell reads version ", kVersion,
          "; use a newer Stepwell");
  const std::string& expected = metadata.at(kChecksumKey);
  std::string blanked = header.bytes;
  const size_t at = blanked.find(concat('"', kChecksumKey, "\":\"", expected, '"'));
  if (at != std::string::npos)
    blanked.replace(blanked.find(':', at) + 2, expected.size(), kBlankChecksum);
  Checksum checksum;
  checksum.add(blanked);
  transfer.in_pieces(file.size() - header.bytes.size(),
                     [&](uint64_t offset, std::span<char> piece) {
                       file.read(header.bytes.size() + offset, piece);
                       checksum.add(piece);
                     });
  require(checksum.text() == expected, name,
          " is corrupt: its checksum does not match its contents");
}

// What a load will do, worked out in full before anything changes.
class Restoration {
 public:
  Restoration(Session& session, const SafetensorsHeader& header, const std::string& file)
      : run(Json::parse(header.metadata.at(kRunKey))),
        session_(session),
        file_(file),
        now_(describe_run(session)) {
    std::set<const Named*> found;
    for (const StoredTensor& stored : header.tensors) {
      if (const Named* named = match(stored)) {
        loads.emplace_back(named, &stored);
        found.insert(named);
      }
    }
    for (const Named& named : session.tensors.all()) {
      if (!named.has(SW_ROLE_SAVED) || found.contains(&named)) continue;
      require(named.provider != Named::kCaller, file_, " does not match this run: it has no '",
              named.name, "'");
      resets.push_back(&named);
    }
  }

  void log_changes() const {
    for (const Json& change : Json::diff(run, now_)) {
      const std::string path = change.at("path");
      if (!path.starts_with("/hooks") && path != "/seed") continue;
      const Json::json_pointer pointer(path);
      const auto show = [&](const Json& side) -> std::string {
        if (!side.contains(pointer)) return "absent";
        return side[pointer].is_object() ? "listed" : side[pointer].dump();
      };
      log(Severity::info,
          concat(file_, ": ", path.substr(1), " was ", show(run), ", and is now ", show(now_)));
    }
    if (!resets.empty()) {
      log(Severity::info, concat(file_, ": ", resets.size(), " tensors start fresh, such as '",
                                 resets[0]->name, "'"));
    }
    if (!unused_.empty()) {
      log(Severity::warning,
          concat(file_, ": ", unused_.size(), " tensors are not used, such as '", unused_[0], "'"));
    }
  }

  const Json run;
  std::vector<std::pair<const Named*, const StoredTensor*>> loads;
  std::vector<const Named*> resets;

 private:
  const Named* match(const StoredTensor& stored) {
    // A named random op may be planned after the load.
    if (stored.name.starts_with(TensorTable::kRandomPrefix)) {
      session_.tensors.random_counter(stored.name.substr(TensorTable::kRandomPrefix.size()));
    }
    const Named* named = session_.tensors.find(stored.name);
    if (named == nullptr || !named->has(SW_ROLE_SAVED) || belongs_to_another_type(stored.name)) {
      require(named != nullptr || !run.at("weights").contains(stored.name), file_,
              " does not match this run: there is no parameter '", stored.name, "'");
      unused_.push_back(stored.name);
      return nullptr;
    }
    require(stored.dtype == named->tensor.dtype() && stored.shape == named->tensor.shape(), file_,
            " does not match this run: '", stored.name, "' is ", named->tensor, " here, and ",
            stored.describe(), " in the file");
    require(run.at("memory_orders").value(stored.name, Json()) ==
                now_["memory_orders"].value(stored.name, Json()),
            file_, " does not match this run: '", stored.name,
            "' is for a weight in another memory order");
    return named;
  }

  // Another kind of hook under the same name must not inherit state that happens to share a name.
  bool belongs_to_another_type(const std::string& name) const {
    return std::ranges::any_of(session_.pipeline.hooks(), [&](const Pipeline::Hook& hook) {
      const std::string& own = hook.context->own_name;
      return name.starts_with(own + "/") && run.at("hooks").contains(own) &&
             run["hooks"][own].at("type") != hook.definition->schema->name;
    });
  }

  Session& session_;
  std::string file_;
  const Json now_;
  std::vector<std::string> unused_;
};

}  // namespace

void save_checkpoint(Session& session, const std::filesystem::path& path,
                     const Metadata& metadata) {
  session.settle();
  session.require_undamaged("save");
  for (const auto& [key, value] : metadata) {
    require(!key.starts_with(kOwnPrefix), "the metadata key '", key,
            "' is kept for Stepwell's own use");
  }

  Json run = describe_run(session);
  run["weights"] = Json::object();
  const auto tensors = saved_tensors(session);
  for (const Saved& saved : tensors) {
    if (saved.named->has(SW_ROLE_WEIGHT)) run["weights"][saved.named->name] = true;
  }

  SafetensorsHeader header;
  header.metadata = metadata;
  header.metadata[kVersionKey] = kVersion;
  header.metadata[kChecksumKey] = kBlankChecksum;
  header.metadata[kRunKey] = run.dump(-1, ' ', false, Json::error_handler_t::replace);
  for (const Saved& saved : tensors) header.add(saved.named->name, saved.tensor);
  header.encode();

  const Group& group = session.group;
  const Transfer transfer(*session.backend);
  // Rank 0 writes. If it cannot, it still takes the other ranks' pieces, and then they all fail.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& write) {
    try {
      if (group.rank == 0 && !failure) write();
    } catch (const Error&) {
      failure = std::current_exception();
    }
  };
  std::unique_ptr<File> file;
  attempt([&] { file.reset(new File(File::replace(path))); });
  Checksum checksum;
  checksum.add(header.bytes);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [named, tensor, is_sharded] = tensors[i];
    if (!is_sharded && (group.rank != 0 || failure)) continue;
    transfer.download(tensor, named->part ? named->held() : tensor, is_sharded ? &group : nullptr,
                      [&](uint64_t offset, std::span<char> piece) {
                        attempt([&] {
                          checksum.add(piece);
                          file->write(header.bytes.size() + header.tensors[i].begin + offset,
                                      piece);
                        });
                      });
  }
  group.on_first([&] {
    if (failure) std::rethrow_exception(failure);
    header.metadata[kChecksumKey] = checksum.text();
    header.encode();
    file->write(0, header.bytes);
    file->commit();
  });
}

Metadata load_checkpoint(Session& session, const std::filesystem::path& path) {
  const File file = File::open(path);
  const auto header = SafetensorsHeader::read(file);
  const Transfer transfer(*session.backend);
  verify(file, header, transfer);
  session.settle();
  const Restoration restoration(session, header, path.string());

  for (const auto& load : restoration.loads) {
    transfer.upload(load.first->tensor, load.first->held(),
                    [&](uint64_t offset, std::span<char> piece) {
                      file.read(header.bytes.size() + load.second->begin + offset, piece);
                    });
  }
  for (const Named* named : restoration.resets) session.tensors.reset(*named);
  session.tensors.clear_statistics();
  session.state.restart(restoration.run.at("steps"), restoration.run.at("updates"));
  session.reports.clear_fault();
  session.reports.refresh_status(session.state.read());
  session.pipeline.prefetch.restart();
  restoration.log_changes();

  Metadata callers = header.metadata;
  std::erase_if(callers, [](const auto& entry) { return entry.first.starts_with(kOwnPrefix); });
  return callers;
}

}  // namespace stepwell::detail
