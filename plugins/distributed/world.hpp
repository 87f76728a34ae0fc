#pragma once

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <mutex>

#include "transport.hpp"

namespace stepwell::distributed {

// The ranks of one run. MPI joins their hosts, and on GPUs it also starts NCCL.
class World {
 public:
  static sw_status join(const sw_communicators* given, sw_group* group);
  static World& of(const Context& context);

  explicit World(const sw_communicators& given);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  Transport& transport(const Context& context);  // The first call is collective.

  // Calls start(communicator, request), and waits for the request until the timeout.
  void await(const std::function<int(MPI_Comm, MPI_Request*)>& start);
  void merge(void* bytes, size_t count);

  // Any thread may use these. Once a rank is lost, every collective fails.
  void lose(const std::string& reason);
  bool is_lost() const { return lost_; }
  void check();
  std::string silence() const;  // The reason, if it is the timeout.

  int rank = 0, ranks = 1, local_rank = -1;
  std::chrono::duration<double> timeout{600};
  void* const callers_nccl;

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::atomic<bool> lost_ = false;
  std::mutex mutex_;
  std::string reason_;
  std::unique_ptr<Transport> transport_;
};

void add_data_parallel(Plugin& plugin);
void add_combine(Plugin& plugin);

}  // namespace stepwell::distributed
