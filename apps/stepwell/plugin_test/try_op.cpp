#include "plugin_test/sandbox.hpp"

namespace app {
namespace {

using sw::DType;

struct Signature {
  using Operands = std::vector<std::pair<DType, sw::Shape>>;
  Operands inputs, outputs;
};

// An op declares no shapes, so these common ones are offered until it plans.
std::vector<Signature> signatures(DType dtype) {
  const std::pair<DType, sw::Shape> x = {dtype, {5, 333}};
  const std::pair<DType, sw::Shape> indices = {DType::i64, {5}};
  const std::pair<DType, sw::Shape> scalar = {DType::f32, {}};
  const std::pair<DType, sw::Shape> narrow = {dtype, {5, 4}};
  const std::pair<DType, sw::Shape> weight = {dtype, {4, 333}};
  const std::pair<DType, sw::Shape> bias = {dtype, {4}};
  return {{{x}, {x}},
          {{x, x}, {x}},
          {{}, {x}},
          {{x, indices}, {x}},
          {{x, indices}, {{DType::f32, x.second}}},
          {{x}, {{DType::f32, x.second}}},
          {{x}, {{DType::i64, {5, 3}}}},
          {{x}, {{dtype, {}}}},
          {{x}, {scalar}},
          {{x}, {{DType::i64, {3}}, {DType::f32, {3}}}},
          {{x, indices}, {scalar, x}},
          {{x, weight, bias}, {narrow}},
          {{x, weight, narrow, narrow}, {weight, bias}}};
}

sw::Op plan(Sandbox& sandbox, const Subject& op, const Signature& signature) {
  const auto make = [&](const char* kind, const Signature::Operands& operands) {
    std::vector<sw::Tensor> tensors;
    for (const auto& [dtype, shape] : operands)
      tensors.push_back(sandbox.make(sw::concat(kind, tensors.size() + 1), dtype, shape));
    return tensors;
  };
  const auto inputs = make("input ", signature.inputs);
  return sandbox.plan(op.name, inputs, make("output ", signature.outputs), "{" + op.options + "}");
}

Results run(const sw::Config& config, const Subject& subject, const Signature& signature,
            bool replayed) {
  Sandbox sandbox(config);
  const sw::Op op = plan(sandbox, subject, signature);
  const sw::Stream stream = sandbox.create_stream();
  const auto enqueue = [&](sw::Stream on) { op.enqueue(on); };
  const sw::Graph graph = replayed ? sandbox.capture(enqueue) : sw::Graph();
  for (int i = 0; i < 2; ++i) replayed ? graph.launch(stream) : enqueue(stream);
  sandbox.synchronize();
  return sandbox.results();
}

}  // namespace

std::optional<std::string> try_op(const Subject& op, DType dtype) {
  for (const Signature& signature : signatures(dtype)) {
    try {
      Sandbox sandbox(op.devices[0]);
      plan(sandbox, op, signature);
    } catch (const sw::Error& error) {
      if (error.kind() != sw::Error::Kind::input) throw;
      continue;
    }
    std::vector<Results> results;
    for (const sw::Config& config : op.devices) {
      results.push_back(run(config, op, signature, false));
      if (op.is_capture_safe)
        expect_same(results.back(), run(config, op, signature, true),
                    "eager and replayed disagree");
    }
    expect_close(results.front(), results.back(), "the CPU and the GPU disagree");
    return std::nullopt;
  }
  return "it takes none of the usual shapes";
}

}  // namespace app
