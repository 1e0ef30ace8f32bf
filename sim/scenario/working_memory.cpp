#include "sim/scenario/working_memory.hpp"

#include <algorithm>

#include "models/operators.hpp"

namespace moesim::detail {
namespace {

constexpr Bytes kActivationValue{2};
// Assumptions, in the range that start-up logs report.
constexpr Bytes kCollectiveBuffers = gigabytes(1);  // NCCL's, and the engine's own all-reduce
constexpr Bytes kExchangeBuffers = gigabytes(1.5);  // where they do not grow with the step
constexpr Bytes kGraphOfLayer = mebibytes(0.3);     // for each captured size
constexpr double kLiveHiddenStates = 8;  // for each token: residual, norms, q, k, v and outputs
constexpr double kRankSkew = 2;          // the rows that a rank has room for / its even share
// The pieces of the releases that have them.
constexpr int kMoePieceTokens = 16384;
constexpr int kLowLatencyPieceTokens = 256;

int largest_step(const PoolSetup& setup) {
  const Pool& pool = setup.pool;
  const int decodes = setup.most_requests() * setup.decode_tokens();
  if (!setup.budget_is_prompt_chunk() || pool.phase == Phase::kPrefill)
    return pool.max_batch_tokens;
  return pool.phase == Phase::kDecode ? decodes : std::max(decodes, pool.max_batch_tokens);
}

// An engine sizes the experts' workspace for the worst case: with all-gather, every token of every
// rank; in DeepEP's low-latency mode, every token at every expert.
double expert_values(const PoolSetup& setup, int low_latency, bool in_pieces) {
  const Pool& pool = setup.pool;
  const Experts& experts = setup.model.experts;
  const double own = largest_step(setup);
  const double all = own * pool.dp;
  const int piece = in_pieces ? kMoePieceTokens : setup.release.moe_chunk_tokens;
  const double at_once = piece > 0 ? std::min<double>(all, piece) : all;
  const double row = routed_hidden(setup.model) + 3.0 * experts.width / pool.slices();
  if (!pool.exchanges_tokens()) {
    const double gathered = pool.dp > 1 ? 2 * (in_pieces ? at_once : all) : 0;  // in and out
    return at_once * experts.top_k * row + gathered * routed_hidden(setup.model);
  }
  const double sorted = pool.all_to_all == AllToAll::kDeepEpLowLatency
                            ? 0
                            : all * experts.top_k * std::min(1.0, kRankSkew / pool.ep);
  return std::max(sorted, 1.0 * setup.expert_slots() * low_latency) * row;
}

Bytes exchange_buffers(const PoolSetup& setup, int low_latency, bool in_pieces) {
  const Pool& pool = setup.pool;
  if (!pool.exchanges_tokens()) return {};
  if (pool.all_to_all == AllToAll::kNvlinkOneSided || pool.all_to_all == AllToAll::kMori ||
      pool.all_to_all == AllToAll::kMegaMoe) {
    // Room for every token of every rank, on its way there and on its way back.
    const double all = 1.0 * largest_step(setup) * pool.dp;
    return 2 * kActivationValue * routed_hidden(setup.model) *
           (in_pieces ? std::min<double>(all, kMoePieceTokens) : all);
  }
  return std::max(low_latency_buffer(setup, low_latency),
                  pool.all_to_all == AllToAll::kDeepEpLowLatency ? Bytes{} : kExchangeBuffers);
}

// The graphs share one pool, which also holds the hidden states of the largest.
Bytes graph_memory(const PoolSetup& setup, const Model& served) {
  const Pool& pool = setup.pool;
  const int prompts = pool.phase == Phase::kDecode ? 0 : setup.deployment.graph_tokens(pool, true);
  const int largest =
      std::min(std::max(setup.deployment.graph_tokens(pool, false), prompts), largest_step(setup));
  return kGraphOfLayer * captured_sizes(largest) * std::ssize(served.layers) / pool.pp +
         kActivationValue * largest * kLiveHiddenStates * served.hidden;
}

}  // namespace

// 1, 2 and 4, then multiples of 8 up to 256, of 16 up to 512, and of 256 above.
int captured_sizes(int tokens) {
  return std::min(tokens, 3) + std::min(tokens, 256) / 8 +
         (std::clamp(tokens, 256, 512) - 256) / 16 + (std::max(tokens, 512) - 512) / 256;
}

int low_latency_tokens(const PoolSetup& setup) {
  const Pool& pool = setup.pool;
  const LowLatencyRules& rules = setup.release.low_latency;
  const bool only = pool.all_to_all == AllToAll::kDeepEpLowLatency;
  if (!only && pool.all_to_all != AllToAll::kDeepEp) return 0;
  if (!rules.sized_by_decodes) {
    const int piece = only ? rules.piece_tokens : kLowLatencyPieceTokens;
    return piece > 0 ? std::min(piece, pool.max_batch_tokens) : pool.max_batch_tokens;
  }
  const int decodes =
      pool.phase == Phase::kPrefill ? 0 : setup.most_requests() * setup.decode_tokens();
  const int prompts = only && pool.phase != Phase::kDecode ? pool.max_batch_tokens : 0;
  return std::max(rules.default_tokens, ceil_div(std::max(decodes, prompts), pool.tp));
}

// From DeepEP's LowLatencyLayout: two pairs of buffers, each with a message for every expert slot
// and token. More ranks do not shrink it.
Bytes low_latency_buffer(const PoolSetup& setup, int tokens) {
  const double hidden = routed_hidden(setup.model);
  return Bytes{4.0 * setup.expert_slots() * tokens * (2 * hidden + hidden / 32)};
}

WorkingMemory working_memory(const PoolSetup& setup, const Model& served, bool in_pieces) {
  const Pool& pool = setup.pool;
  const double tokens = largest_step(setup);
  int low_latency = low_latency_tokens(setup);
  if (in_pieces) low_latency = std::min(low_latency, kLowLatencyPieceTokens);
  const double dense =
      tokens * 3.0 * std::max(served.dense_width, served.experts.shared_width) / pool.tp;
  const double routed = served.experts.count > 0 ? expert_values(setup, low_latency, in_pieces) : 0;
  const Bytes gathered_weights = setup.scenario.placement.sharding == Sharding::kGatherWeights
                                     ? expert_shape(served, 1).bytes()
                                     : Bytes{};
  const Bytes forward =
      (tokens * kLiveHiddenStates * served.hidden + std::max(dense, routed)) * kActivationValue +
      gathered_weights;
  const Bytes sampling{setup.release.logit_bytes * served.vocabulary *
                       std::min(pool.max_batch_requests, largest_step(setup))};
  const Attention& attention = served.attention;
  return {.activations = std::max(forward, sampling),
          .graphs = graph_memory(setup, served),
          .collectives = pool.replica_gpus() > 1 ? kCollectiveBuffers : Bytes{},
          .exchange = exchange_buffers(setup, low_latency, in_pieces),
          .rotary_table = kActivationValue * served.max_context *
                          (attention.latent() ? attention.rope_dim : attention.head_dim)};
}

}  // namespace moesim::detail
