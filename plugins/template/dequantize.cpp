// gather_rows for qint8 that gives f32. The built-in op only copies that dtype's bytes, and has the
// same key, so a config picks this one with `prefer: [dequantize]`.
#include <stepwell/plugin/cpu.hpp>
#include <stepwell/plugin/indices.hpp>
#include <stepwell/plugin/plugin.hpp>

#ifdef __CUDACC__
#include <stepwell/plugin/cuda.cuh>
#endif

using namespace stepwell;
using namespace stepwell::kit;

// One element of the output, on either device.
struct Dequantize {
  const int8_t* table;
  int64_t rows, width;
  Indices indices;
  float* output;
  float scale;
  Reporter reporter;
  int32_t out_of_range;

  SW_INLINE void operator()(int64_t at) const {
    const int64_t row = indices[at / width];
    if (!is_within(row, rows)) return reporter.report(message(SW_RECORD_FAULT, out_of_range, row));
    output[at] = scale * static_cast<float>(table[row * width + at % width]);
  }
};

#ifdef __CUDACC__
__global__ void dequantize_kernel(Dequantize job, int64_t count) {
  await_previous_kernel();
  if (global_thread() < count) job(global_thread());
}
#endif

Task plan(const Context& context, const Operands& operands) {
  require(operands.inputs.size() == 2 && operands.outputs.size() == 1, "takes a table and indices");
  const Tensor& table = operands.inputs[0];
  const Tensor& output = operands.outputs[0];
  require(table.rank() == 2 && table.is_contiguous() && output.is_contiguous() &&
              output.dtype() == DType::f32 &&
              output.shape() == Shape{operands.inputs[1].count(), table.size(1)},
          "takes a contiguous [n, width] and gives a contiguous f32 [m, width]");
  const Dequantize job{table.data<int8_t>(), table.size(0),
                       table.size(1),        Indices(operands.inputs[1], "the indices"),
                       output.data<float>(), static_cast<float>(context.option("scale").number()),
                       context.reporter(),   context.label("the table has no row {0}")};
  const int64_t count = output.count();
#ifdef __CUDACC__
  if (context.on_cuda()) return launcher(dequantize_kernel, ceil_div(count, 256), 256, job, count);
#endif
  return [=](Stream) { parallel_each(context, count, 4096, job); };
}

STEPWELL_PLUGIN(dequantize, plugin) {
  plugin.op({"gather_rows",
             "qint8 table [n, width], indices [m] -> f32 [m, width].",
             {Option::number("scale", "1", "What one step of the table stands for.")}},
            std::array{DType::qint8}, plan);
}
