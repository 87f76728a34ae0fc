#include "cross_entropy.hpp"

#include <stepwell/plugin/cpu.hpp>

namespace stepwell::dense {
namespace {

constexpr int64_t kLogitsPerPiece = 1 << 12;
constexpr int64_t kMostPieces = 32;  // Each has room for a row, which takes cache.
constexpr int kLanes = 16;

float* scalar(const Tensor& tensor, const char* what) {
  require(tensor.dtype() == DType::f32 && tensor.count() == 1, what, " must be one f32, not ",
          tensor);
  return tensor.data<float>();
}

int padded_classes(const CrossEntropy& job) { return ceil_div(job.classes, kLanes) * kLanes; }

// A row is worked on as floats, and padded so that every loop is whole vectors.
template <class Stored>
float do_row_on_cpu(const CrossEntropy& job, int64_t row, float* values) {
  const int padded = padded_classes(job);
  std::fill_n(values + padded - kLanes, kLanes, -INFINITY);
  convert_run(static_cast<const Stored*>(job.logits) + row * job.classes, values, job.classes);
  const CrossEntropy::Target target = job.target(row);
  const auto softmax = job.differentiate<kLanes>(SoloTeam{}, target, values, values, padded);
  convert_run(values, static_cast<Stored*>(job.gradient) + row * job.classes, job.classes);
  return job.loss_of(row, target, softmax);
}

}  // namespace

CrossEntropy CrossEntropy::of(const Context& context, const Operands& operands) {
  const auto& [inputs, outputs] = operands;
  require((inputs.size() == 2 || inputs.size() == 3) && outputs.size() == 2,
          "takes logits, labels and optionally a scale, and gives the loss and a gradient");
  const Tensor& logits = inputs[0];
  const Tensor& gradient = outputs[1];
  require(logits.rank() == 2 && logits.count() > 0 && logits.is_contiguous(),
          "the logits must be a contiguous [rows, classes] with some of each, not ", logits);
  require(logits.size(1) <= kMostClasses, "takes at most 2^30 classes");
  require(inputs[1].shape() == Shape{logits.size(0)}, "needs one label for each row of ", logits,
          ", not ", inputs[1]);
  require(gradient.shape() == logits.shape() && gradient.dtype() == logits.dtype() &&
              gradient.is_contiguous() && gradient.data() != logits.data(),
          "the gradient must be another contiguous ", logits, ", not ", gradient);
  return {
      logits.data(),
      Indices(inputs[1], "the labels"),
      inputs.size() == 3 ? scalar(inputs[2], "the scale") : nullptr,
      scalar(outputs[0], "the loss"),
      gradient.data(),
      logits.size(0),
      static_cast<int32_t>(logits.size(1)),
      1 / static_cast<float>(logits.size(0)),
      context.allocate<double>(logits.size(0)),
      context.reporter(),
      context.label(concat("the label {0} in row {1} is not one of ", logits.size(1), " classes"))};
}

Task CrossEntropy::plan(const Context& context, DType dtype) const {
  const CrossEntropy& job = *this;
  if constexpr (kWithCuda) {
    if (context.on_cuda()) return plan_on_cuda(context, job, dtype);
  }
  const int64_t grain = greater(ceil_div(kLogitsPerPiece, classes), ceil_div(rows, kMostPieces));
  auto* scratch = context.allocate<float>(ceil_div(rows, grain) * padded_classes(job));
  return visit_stored<float>(dtype, [&]<class Stored>(Stored) -> Task {
    return [=](Stream) {
      parallel_ranges(context, job.rows, grain, [&](int64_t begin, int64_t end) {
        float* values = scratch + begin / grain * padded_classes(job);
        for (int64_t row = begin; row < end; ++row)
          job.partial_losses[row] = do_row_on_cpu<Stored>(job, row, values);
      });
      job.average(SoloTeam{}, job.rows);
    };
  });
}

void add_cross_entropy(Plugin& plugin) {
  plugin.op({"softmax_cross_entropy",
             "logits [rows, classes], labels [rows], optionally an f32 scale -> the mean loss as "
             "f32, and the gradient of scale * loss."},
            kDenseDTypes, [](const Context& context, const Operands& operands) {
              return CrossEntropy::of(context, operands).plan(context, operands.inputs[0].dtype());
            });
}

}  // namespace stepwell::dense
