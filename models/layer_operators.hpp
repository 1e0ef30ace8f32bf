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
  Bytes moved = {};    // for a token, beyond that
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

// One site of DeepSeek-V4's manifold-constrained hyper-connections (mHC): before a block the
// residual streams are mixed into its input, and after it the output is mixed back into them. A
// layer has two sites. The time includes the small matrix that gives the mixing weights.
struct HyperConnection {
  int hidden = 0;
  int streams = 0;  // copies of the residual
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

// What the GPUs that share a request's KV send each other. For a decoded token they gather its
// queries, and sum their partial outputs. For a chunk of a prompt they gather its context's KV.
struct ContextExchange {
  Bytes per_query;  // the mean of what is gathered and what is summed
  Bytes per_cached_token;
};

enum class SparseKind {
  kLatent,      // DeepSeek's DSA: chosen tokens of a latent cache
  kCompressed,  // DeepSeek-V4's CSA (with an indexer) and HCA (without): pooled tokens and a window
  kBlocks,      // MiniMax-M3's MSA: chosen blocks of whole KV heads
};

// Scores every cached entry for each query, so that the best can be chosen.
struct Indexer {
  int heads = 0;  // on this GPU; 0: none, as in HCA or a layer that reuses another's choice
  int head_dim = 0;
};

// Attention over a part of the context, for decoding requests and prompts alike. A query sees
// min(context / compression, top_k) entries and the last `window` tokens.
//
// It stands for all of a block but its GEMMs: the indexer's scores, top-k, pooling, the attention
// itself, and the norms, rotary embeddings and cache writes between them. So list the projections
// beside it, the indexer's and the compressor's too, but no SmallKernels.
struct SparseAttention {
  SparseKind kind = SparseKind::kLatent;
  AttentionShape shape;  // latent caches in their absorbed form, which prompts use too
  int hidden = 0;
  int top_k = 0;        // entries (for kBlocks: blocks x their tokens); 0: all of them
  int compression = 1;  // tokens pooled into an entry; 0: no entries, only the window
  int window = 0;       // tokens
  Indexer indexer;
};

enum class RecurrenceKind { kGatedDelta, kKda, kMamba2 };

// A short convolution, then a state that is read and written for each request and updated for each
// token. The gates before it and the norm after it are SmallKernels. Heads are this GPU's.
struct Recurrence {
  Bytes state;  // of a request, in its own dtype, with the convolution's history
  Flops per_token;
  RecurrenceKind kind = RecurrenceKind::kGatedDelta;
  int key_heads = 0;  // Mamba-2: groups
  int value_heads = 0;
  int key_dim = 0;  // Mamba-2: the state's size
  int value_dim = 0;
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
                 op::Recurrence, op::RoutedExperts, op::HyperConnection, op::SparseAttention,
                 op::ContextExchange>;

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
  kTensorParallel,   // those of one attention rank
  kStage,            // those of all the ranks of a pipeline stage
  kContextParallel,  // those of a rank that share one request's KV
};

// Operators of kSharedExpert run while those of kExpertTraffic send. The rest run one by one.
enum class Stream { kMain, kSharedExpert, kExpertTraffic };

struct Operator {
  OperatorKind kind;
  Part part = Part::kDense;
  Group group = Group::kOneGpu;
  Stream stream = Stream::kMain;
  double launches = 0;  // of kernels, which the host pays for outside a CUDA graph
  bool of_shared_expert = false;
  int context_shards = 1;  // this GPU does the work of one in so many tokens of a context
};

// A GEMM whose input must first be quantised takes two.
constexpr int gemm_launches(WeightFormat format) { return activation_bits(format) < 16 ? 2 : 1; }

inline Operator gemm(const Matrix& matrix, Part part, Stream stream = Stream::kMain) {
  return {op::Gemm{matrix}, part, Group::kOneGpu, stream, 1.0 * gemm_launches(matrix.format)};
}

inline Operator small_kernels(int count, Bytes hidden_state = {}, Bytes moved = {}) {
  return {.kind = op::SmallKernels{count, hidden_state, moved}, .launches = 1.0 * count};
}

}  // namespace moesim::detail
