// A table between processes. The handle only says where the owner's lease file is; that file lists
// the blocks, and its lock tells the owner when no importer is left.
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "table/shards.hpp"

namespace stepwell::detail {

using Json = nlohmann::json;

Shards::~Shards() {
  if (!lease_ || is_imported_) return;
  const auto retire = [lease = lease_](int wait) {
    // An importer that was about to lock it finds it empty.
    return lease->lock(LOCK_EX | wait) && ftruncate(lease->descriptor(), 0) == 0;
  };
  if (retire(LOCK_NB)) return;
  // The owner goes on, and a thread frees the blocks once it can.
  for (Block& block : blocks_) block.pin = nullptr;
  std::thread([retire, blocks = std::move(blocks_)] { retire(0); }).detach();
}

std::string Shards::share() {
  require(!is_borrowed_,
          "a table over the caller's own shards cannot be shared, as nothing would keep them for "
          "the importers; make it with make_table or allocate_table");
  if (!handle_.empty()) return handle_;
  const DeviceScope scope(*backend_, "share");
  Json manifest = {{"dtype", dtype_}, {"row_shape", row_shape_}, {"hot_rows", hot_rows}};
  for (size_t i = 0; i < blocks_.size(); ++i) {
    Json& entry = manifest["blocks"][i];
    if (i < views_.size()) entry["rows"] = views_[i].size(0);
    if (blocks_[i].file) {
      entry["file"] = blocks_[i].file->descriptor();
    } else {
      const std::string gpu = backend_->export_memory(blocks_[i].memory.get());
      entry["gpu"] = std::vector<uint8_t>(gpu.begin(), gpu.end());
    }
  }
  const std::string text = manifest.dump();
  lease_ = std::make_shared<MemoryFile>(label_, text.size());
  text.copy(static_cast<char*>(lease_->map().get()), text.size());
  return handle_ = concat(label_, " ", getpid(), " ", lease_->descriptor());
}

std::shared_ptr<Shards> Shards::open(std::shared_ptr<Backend> backend, const std::string& handle) {
  std::istringstream words(handle);
  words.imbue(std::locale::classic());
  std::string label;
  pid_t owner = 0;
  int descriptor = 0;
  require(words >> label >> owner >> descriptor && label.starts_with("stepwell-table-"),
          "open_table needs a handle from Table::share");
  const auto lease = std::make_shared<MemoryFile>(label, owner, descriptor);
  require(lease->lock(LOCK_SH | LOCK_NB) && lease->size() > 0,
          "cannot open the shared table: process ", owner, " has closed it");
  const Json manifest =
      Json::parse(std::string_view(static_cast<const char*>(lease->map().get()), lease->size()));

  auto table =
      std::make_shared<Shards>(std::move(backend), manifest.at("dtype"), manifest.at("row_shape"));
  table->is_imported_ = true;
  table->lease_ = lease;
  table->handle_ = handle;
  table->hot_rows = manifest.at("hot_rows");
  for (const Json& entry : manifest.at("blocks")) {
    Block block;
    if (entry.contains("file")) {
      block = table->map(std::make_unique<MemoryFile>(label, owner, entry["file"]));
    } else {
      require(owner != getpid(), "CUDA cannot open a process's own handle; use the table itself");
      const std::vector<uint8_t> gpu = entry.at("gpu");
      block.memory = table->backend_->import_memory({gpu.begin(), gpu.end()});
    }
    if (entry.contains("rows")) {
      table->add_block(std::move(block), entry["rows"]);
    } else {
      table->groups = static_cast<const sw_row_group*>(block.memory.get());
      table->blocks_.push_back(std::move(block));
    }
  }
  return table;
}

}  // namespace stepwell::detail
