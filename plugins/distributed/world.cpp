#include "world.hpp"

#include <thread>

namespace stepwell::distributed {
namespace {

std::atomic<bool> any_was_lost = false;

std::string describe(int status) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  return concat("MPI: ", text.data());
}

void check_mpi(int status) {
  if (status != MPI_SUCCESS) fail(describe(status));
}

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

// Finalising waits for every rank. A process that fails skips it, so the launcher ends the others.
void start_mpi() {
  int started = 0;
  MPI_Initialized(&started);
  require(!is_finalized(), "MPI has been finalised");
  if (started != 0) return;
  int granted = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted));
  on_exit(
      [](int status, void*) {
        if (status == 0 && !any_was_lost && !is_finalized()) MPI_Finalize();
      },
      nullptr);
}

sw_status merge_bytes(void* self, void* bytes, size_t count) {
  return catch_status([&] { static_cast<World*>(self)->merge(bytes, count); });
}

}  // namespace

sw_status World::join(const sw_communicators* given, sw_group* group) {
  return catch_status([&] {
    auto* world = new World(*given);
    *group = {sizeof(sw_group),
              world->rank,
              world->ranks,
              world->local_rank,
              world,
              merge_bytes,
              [](void* self) { return catch_status([&] { static_cast<World*>(self)->check(); }); },
              [](void* self) { delete static_cast<World*>(self); }};
  });
}

World& World::of(const Context& context) {
  require(context.group().merge == merge_bytes, "the ranks were joined by another plugin");
  return *static_cast<World*>(context.group().self);
}

World::World(const sw_communicators& given) : callers_nccl(given.nccl) {
  require(given.mpi != nullptr || given.nccl == nullptr,
          "an NCCL communicator needs an MPI communicator of the same ranks beside it");
  start_mpi();
  check_mpi(
      MPI_Comm_dup(given.mpi != nullptr ? *static_cast<const MPI_Comm*>(given.mpi) : MPI_COMM_WORLD,
                   &communicator_));
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(communicator_, &rank);
  MPI_Comm_size(communicator_, &ranks);
  if (given.mpi != nullptr || ranks == 1) return;  // Such a caller has picked its GPU.
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(
      MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine));
  MPI_Comm_rank(machine, &local_rank);
  MPI_Comm_free(&machine);
}

World::~World() {
  transport_.reset();
  if (!lost_ && !is_finalized()) MPI_Comm_free(&communicator_);
}

Transport& World::transport(const Context& context) {
  if (transport_) return *transport_;
  if (!context.on_cuda()) return *(transport_ = mpi_transport(*this));
#ifdef STEPWELL_WITH_NCCL
  return *(transport_ = nccl_transport(*this));
#else
  refuse("its plugin was built without NCCL; install that and build again, or use device: cpu");
#endif
}

void World::await(const std::function<int(MPI_Comm, MPI_Request*)>& start) {
  check();
  const auto began = std::chrono::steady_clock::now();
  MPI_Request request = MPI_REQUEST_NULL;
  int status = start(communicator_, &request);
  for (int done = 0; status == MPI_SUCCESS; std::this_thread::yield()) {
    status = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (status == MPI_SUCCESS && done != 0) return;
    if (std::chrono::steady_clock::now() - began > timeout) lose(silence());
    check();
  }
  lose(describe(status));
  check();
}

void World::merge(void* bytes, size_t count) {
  constexpr size_t kPiece = 1 << 30;
  for (size_t at = 0; at < count; at += kPiece) {
    await([&](MPI_Comm all, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, static_cast<char*>(bytes) + at,
                            static_cast<int>(lesser(kPiece, count - at)), MPI_BYTE, MPI_BOR, all,
                            request);
    });
  }
}

void World::lose(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (!lost_) reason_ = reason;
  lost_ = any_was_lost = true;
}

void World::check() {
  if (!lost_) return;
  const std::scoped_lock lock(mutex_);
  fail("rank ", rank, " has lost another rank: ", reason_);
}

std::string World::silence() const {
  return concat("there was no answer for ", timeout.count(),
                " s, which is the 'timeout' of data_parallel");
}

}  // namespace stepwell::distributed
