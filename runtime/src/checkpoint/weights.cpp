// Pretrained weights, from any safetensors file.
#include <map>

#include "checkpoint/checkpoint.hpp"
#include "checkpoint/safetensors.hpp"
#include "checkpoint/transfer.hpp"
#include "session.hpp"

namespace stepwell::detail {

UnmatchedNames load_weights(Session& session, const std::filesystem::path& path) {
  const File file = File::open(path);
  const auto header = SafetensorsHeader::read(file);
  UnmatchedNames unmatched;
  std::map<const Named*, const StoredTensor*> loads;
  for (const StoredTensor& stored : header.tensors) {
    const Named* named = session.tensors.find(stored.name);
    if (named == nullptr || !named->has(SW_ROLE_WEIGHT)) {
      unmatched.only_in_file.push_back(stored.name);
      continue;
    }
    require(stored.dtype && is_float(*stored.dtype) && stored.shape == named->tensor.shape(),
            path.string(), ": cannot load '", stored.name, "', which is ", named->tensor, ", from ",
            stored.describe());
    loads[named] = &stored;
  }
  require(!loads.empty(), path.string(), " has none of this run's parameters",
          header.tensors.empty() ? ""
                                 : concat("; it has names such as '", header.tensors[0].name, "'"));

  session.backend->synchronize();
  const Transfer transfer(*session.backend);
  std::vector<char> raw;
  for (const auto& load : loads) {
    const DType from = *load.second->dtype;
    const DType to = load.first->tensor.dtype();
    transfer.upload(
        load.first->tensor, load.first->held(), [&](uint64_t offset, std::span<char> piece) {
          const int64_t count = std::ssize(piece) / width_of(to);
          raw.resize(count * width_of(from));
          file.read(
              header.bytes.size() + load.second->begin + offset / width_of(to) * width_of(from),
              raw);
          convert_array(raw.data(), from, piece.data(), to, count);
        });
  }
  for (const Named& named : session.tensors.all()) {
    if (named.has(SW_ROLE_MASTER) && loads.contains(named.weight)) session.tensors.reset(named);
    if (named.has(SW_ROLE_WEIGHT) && !loads.contains(&named))
      unmatched.only_in_model.push_back(named.name);
  }
  return unmatched;
}

}  // namespace stepwell::detail
