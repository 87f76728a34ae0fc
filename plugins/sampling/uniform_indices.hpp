#pragma once

#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/plugin.hpp>
#include <stepwell/plugin/random.hpp>

namespace stepwell::sampling {

using namespace kit;

struct UniformIndices {
  Indices output;
  int64_t count, bound;
  const sw_step* step;

  SW_INLINE void draw(int64_t at, const Generator& generator) const {
    output.set(at, static_cast<int64_t>(uniform_below(generator(at).first(), bound)));
  }
};

void add_uniform_indices(Plugin& plugin);
Task plan_on_cuda(const Context& context, const UniformIndices& job);

}  // namespace stepwell::sampling
