#include "world.hpp"

namespace stepwell::distributed {
namespace {

int narrowed(int64_t count) {
  require(count <= INT32_MAX, "MPI takes fewer than 2^31 values at once, not ", count);
  return static_cast<int>(count);
}

MPI_Datatype type_of(DType dtype) { return dtype == DType::f64 ? MPI_DOUBLE : MPI_FLOAT; }

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(World& world) : world_(world) {}

  DType wire_dtype(DType dtype) const override { return dtype == DType::f64 ? dtype : DType::f32; }

  void sum(void* data, int64_t count, DType dtype, Stream /*stream*/) override {
    world_.await([&](MPI_Comm all, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, data, narrowed(count), type_of(dtype), MPI_SUM, all,
                            request);
    });
  }

  // MPI leaves the result at the front.
  void sum_own_part(void* data, int64_t count_each, DType dtype, Stream /*stream*/) override {
    world_.await([&](MPI_Comm all, MPI_Request* request) {
      return MPI_Ireduce_scatter_block(MPI_IN_PLACE, data, narrowed(count_each), type_of(dtype),
                                       MPI_SUM, all, request);
    });
    const int64_t bytes = count_each * width_of(dtype);
    std::memmove(static_cast<char*>(data) + world_.rank * bytes, data, bytes);
  }

  void gather_parts(void* data, int64_t bytes_each, Stream /*stream*/) override {
    world_.await([&](MPI_Comm all, MPI_Request* request) {
      return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, data, narrowed(bytes_each), MPI_BYTE, all,
                            request);
    });
  }

  void broadcast_now(const std::vector<Tensor>& tensors) override {
    for (const Tensor& tensor : tensors) {
      world_.await([&](MPI_Comm all, MPI_Request* request) {
        const int width = width_of(tensor.dtype());
        return MPI_Ibcast(tensor.data(), narrowed(tensor.count()),
                          width == 2 ? MPI_UINT16_T : type_of(tensor.dtype()), 0, all, request);
      });
    }
  }

 private:
  World& world_;
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(World& world) {
  return std::make_unique<MpiTransport>(world);
}

}  // namespace stepwell::distributed
