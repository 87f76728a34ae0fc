// What the code in the docs takes as given.
#pragma once

#include <stepwell/stepwell.hpp>

namespace sw = stepwell;

extern sw::Runtime rt;
extern sw::Config config;
extern sw::Stream stream;
extern sw::Tensor activation, counts, gradient, host_rows, indices, its_gradient, priorities,
    probabilities, sources, weight, weights;
extern void *w, *dw, *loss, *mpi_comm, *nccl_comm;
extern int64_t n, steps;
extern bool interrupted;
void forward_backward(sw::Stream);

#if __has_include(<torch/types.h>)
#include <torch/nn/modules/linear.h>
extern torch::nn::Linear model;
extern torch::Tensor inputs, labels;
#endif
