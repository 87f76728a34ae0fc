#include <cblas.h>

#include <stepwell/plugin/cpu.hpp>

#include "primitives.hpp"

namespace stepwell::dense {
namespace {

// Each tile of a result is one single-threaded BLAS call, so no bit depends on the thread count.
constexpr int64_t kTile = 128;
constexpr int64_t kElementsPerPiece = 1 << 14;
constexpr int64_t kColumnsPerPiece = 64;

template <class Stored>
void finish_tile(const Product& product, const float* sums, int64_t row, int64_t rows,
                 int64_t column, int64_t columns) {
  const int64_t stride = product.result.size(1);
  const auto* bias = static_cast<const Stored*>(product.bias);
  const float floor = product.relu ? 0 : -INFINITY;
  for (int64_t i = row; i < row + rows; ++i) {
    Stored* to = product.result.data<Stored>() + i * stride;
    SW_LANES
    for (int64_t j = column; j < column + columns; ++j) {
      const float offset = bias != nullptr ? convert<float>(bias[j]) : 0;
      to[j] = convert<Stored>(greater(sums[i * stride + j] + offset, floor));
    }
  }
}

void multiply_tile(const Product& product, const float* left, const float* right, float* sums,
                   int64_t tile) {
  const int64_t stride = product.result.size(1);
  const int64_t row = tile / ceil_div(stride, kTile) * kTile;
  const int64_t column = tile % ceil_div(stride, kTile) * kTile;
  const int64_t rows = lesser(kTile, product.result.size(0) - row);
  const int64_t columns = lesser(kTile, stride - column);
  const auto blas = [](int64_t size) { return static_cast<blasint>(size); };
  cblas_sgemm(
      CblasRowMajor, product.left_transposed ? CblasTrans : CblasNoTrans,
      product.right_transposed ? CblasTrans : CblasNoTrans, blas(rows), blas(columns),
      blas(product.depth()), 1, left + row * (product.left_transposed ? 1 : product.depth()),
      blas(product.left.size(1)), right + column * (product.right_transposed ? product.depth() : 1),
      blas(product.right.size(1)), 0, sums + row * stride + column, blas(stride));
  if (sums == product.result.data() && product.bias == nullptr && !product.relu) return;
  visit_stored<float>(product.result.dtype(), [&]<class Stored>(Stored) {
    vectorized([&] { finish_tile<Stored>(product, sums, row, rows, column, columns); });
  });
}

template <class Stored>
void sum_columns(const BiasGradient& job, int64_t begin, int64_t end) {
  const int64_t count = end - begin;
  float sums[kColumnsPerPiece] = {};
  for (int64_t row = 0; row < job.rows; ++row) {
    Stored* gradient = static_cast<Stored*>(job.gradient) + row * job.columns + begin;
    if (job.activation != nullptr) {
      const Stored* activation =
          static_cast<const Stored*>(job.activation) + row * job.columns + begin;
      SW_LANES
      for (int64_t i = 0; i < count; ++i) {
        gradient[i] = convert<float>(activation[i]) > 0 ? Stored{gradient[i]} : Stored{};
      }
    }
    SW_LANES
    for (int64_t i = 0; i < count; ++i) sums[i] += convert<float>(gradient[i]);
  }
  for (int64_t i = 0; i < count; ++i)
    static_cast<Stored*>(job.sums)[begin + i] = convert<Stored>(sums[i]);
}

class CpuPrimitives final : public Primitives {
 public:
  explicit CpuPrimitives(const Context& context) : context_(context) {
    openblas_set_num_threads(1);
  }

  Task plan(const Product& product) override {
    require(
        std::max({product.depth(), product.result.size(0), product.result.size(1)}) <= INT32_MAX,
        "BLAS takes fewer than 2^31 rows and columns");
    std::vector<Task> tasks;
    const float* left = widened(product.left, tasks);
    const float* right = widened(product.right, tasks);
    float* sums = as_floats(product.result);
    const int64_t tiles =
        ceil_div(product.result.size(0), kTile) * ceil_div(product.result.size(1), kTile);
    tasks.emplace_back([=, context = context_](Stream) {
      context.parallel_for(tiles,
                           [&](int64_t tile) { multiply_tile(product, left, right, sums, tile); });
    });
    return in_turn(tasks);
  }

  Task plan(const BiasGradient& job) override {
    return [job, context = context_](Stream) {
      visit_stored<float>(job.dtype, [&]<class Stored>(Stored) {
        parallel_ranges(context, job.columns, kColumnsPerPiece,
                        [&](int64_t begin, int64_t end) { sum_columns<Stored>(job, begin, end); });
      });
    };
  }

 private:
  float* as_floats(const Tensor& tensor) const {
    return tensor.dtype() == DType::f32 ? tensor.data<float>()
                                        : context_.allocate<float>(tensor.count());
  }

  // BLAS multiplies only floats: a 16-bit matrix gets a task that copies it.
  const float* widened(const Tensor& tensor, std::vector<Task>& tasks) const {
    float* floats = as_floats(tensor);
    if (floats == tensor.data()) return floats;
    visit_stored<float>(tensor.dtype(), [&]<class Stored>(Stored) {
      tasks.emplace_back([=, from = tensor.data<Stored>(), context = context_](Stream) {
        parallel_ranges(context, tensor.count(), kElementsPerPiece,
                        [&](int64_t begin, int64_t end) {
                          convert_run(from + begin, floats + begin, static_cast<int>(end - begin));
                        });
      });
    });
    return floats;
  }

  Context context_;
};

}  // namespace

std::unique_ptr<Primitives> cpu_primitives(const Context& context) {
  return std::make_unique<CpuPrimitives>(context);
}

}  // namespace stepwell::dense
