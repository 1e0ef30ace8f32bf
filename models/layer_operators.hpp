// What a step is made of: operators, each with a kind, a shape, a group of GPUs and a stream. They
// are plain data, as one GPU runs them. sim/step/ lists them for a layout, and times them.
#pragma once

#include <variant>

#include "models/attention/mask.hpp"
#include "models/operators.hpp"
#include "models/vision.hpp"

namespace moesim::detail {

namespace op {

// These take a time that follows from the number of tokens.

struct Gemm {
  Matrix matrix;
};

// Norms, rotary embeddings, activations and the like.
struct SmallKernels {
  int count = 0;
  Bytes hidden_state;  // of a token; moved EngineCosts::activation_passes times
};

struct Convolutions {
  ConvWork work;
};

// A router on another device of the node.
struct RemoteRouter {
  Matrix matrix;
  Bytes hidden_state;  // of a token
};

struct AllReduce {
  Bytes per_token;
};

// An all-gather of every rank's tokens, and the reduce-scatter that answers it.
struct GatherScatter {
  Bytes per_token;
};

// These also depend on the requests' contexts.

struct DecodeAttention {
  AttentionShape shape;
  AttentionMask mask;
};

struct PrefillAttention {
  AttentionShape shape;
  AttentionMask mask;
};

// Runs on the tokens that the step's prompts have already cached.
struct CacheGemm {
  Matrix matrix;
};

// Reads and writes a state for each request, and updates it for each token.
struct Recurrence {
  Bytes state;
  Flops per_token;
};

// This depends on routing: dispatch, the experts' kernels and combine, of one ExpertStack.
struct RoutedExperts {
  int stack = 0;
  double expert_size = 1;  // in units of the model's average chosen expert
  // On the average rank, for each expert of the layer that has work; 0 with grouped kernels.
  double launches_per_expert = 0;
};

}  // namespace op

using OperatorKind =
    std::variant<op::Gemm, op::SmallKernels, op::Convolutions, op::RemoteRouter, op::AllReduce,
                 op::GatherScatter, op::DecodeAttention, op::PrefillAttention, op::CacheGemm,
                 op::Recurrence, op::RoutedExperts>;

// Which tokens a computation sees, and where its time is reported.
enum class Part {
  kAttention,
  kDense,
  kRouter,  // only tokens whose route is not cached
  kHead,    // only tokens that are sampled
};

// The GPUs that run an operator together.
enum class Group {
  kOneGpu,
  kTensorParallel,  // those of one attention rank
  kStage,           // those of all the ranks of a pipeline stage
};

// Operators of kSharedExpert run while those of kExpertTraffic send. The rest run one by one.
enum class Stream { kMain, kSharedExpert, kExpertTraffic };

struct Operator {
  OperatorKind kind;
  Part part = Part::kDense;
  Group group = Group::kOneGpu;
  Stream stream = Stream::kMain;
  double launches = 0;  // of kernels, which the host pays for outside a CUDA graph
};

// A GEMM whose input must first be quantised takes two.
constexpr int gemm_launches(WeightFormat format) {
  return format.dtype == Dtype::kFp8 || format.dtype == Dtype::kNvfp4 ? 2 : 1;
}

inline Operator gemm(const Matrix& matrix, Part part, Stream stream = Stream::kMain) {
  return {op::Gemm{matrix}, part, Group::kOneGpu, stream, 1.0 * gemm_launches(matrix.format)};
}

inline Operator small_kernels(int count, Bytes hidden_state = {}) {
  return {.kind = op::SmallKernels{count, hidden_state}, .launches = 1.0 * count};
}

}  // namespace moesim::detail
