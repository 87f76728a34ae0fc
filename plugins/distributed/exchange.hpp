// A small exchange: every rank posts a letter, all letters are gathered, and every rank reads them
// in rank order, so all get the same bits. A job has bytes(), post(team, letter) and
// read(team, letters).
#pragma once

#include <stepwell/plugin/team.hpp>

#include "world.hpp"

namespace stepwell::distributed {

struct Letters {
  char* data;
  int64_t bytes_each;
  int32_t rank, ranks;

  template <class T>
  SW_INLINE T* of(int32_t sender, int64_t offset = 0) const {
    return reinterpret_cast<T*>(data + sender * bytes_each + offset);
  }
};

// Adds numbers up over the ranks.
struct Sum {
  const double* input;
  double* output;
  int64_t count;

  int64_t bytes() const { return count * static_cast<int64_t>(sizeof(double)); }

  template <class Team>
  SW_INLINE void post(Team team, const Letters& letters) const {
    for (int64_t i = team.rank(); i < count; i += Team::kSize)
      letters.of<double>(letters.rank)[i] = input[i];
  }
  template <class Team>
  SW_INLINE void read(Team team, const Letters& letters) const {
    for (int64_t i = team.rank(); i < count; i += Team::kSize) {
      double sum = 0;
      for (int32_t rank = 0; rank < letters.ranks; ++rank) sum += letters.of<double>(rank)[i];
      output[i] = sum;
    }
  }
};

template <class Job>
Task plan_exchange_on_cuda(const Context& context, const Job& job, const Letters& letters,
                           const Task& gather, Pulse* pulse);

template <class Job>
Task plan_exchange(const Context& context, const Job& job) {
  Transport& transport = World::of(context).transport(context);
  const Letters letters{context.allocate<char>(context.ranks() * job.bytes()), job.bytes(),
                        context.rank(), context.ranks()};
  const Task gather = [=, &transport](Stream stream) {
    transport.gather_parts(letters.data, letters.bytes_each, stream);
  };
  if constexpr (kWithCuda) {
    if (context.on_cuda())
      return plan_exchange_on_cuda(context, job, letters, gather, transport.pulse());
  }
  return [=](Stream stream) {
    job.post(SoloTeam{}, letters);
    gather(stream);
    job.read(SoloTeam{}, letters);
  };
}

}  // namespace stepwell::distributed
