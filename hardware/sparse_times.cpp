// The work follows the DeepSeek-V3.2 and DeepSeek-V4 reports, and MiniMax's on MSA.
#include "hardware/sparse_times.hpp"

namespace moesim::detail {
namespace {

constexpr Bytes kScore{4};  // FP32, as is the scale of an indexer's FP8 key

bool has_indexer(const op::SparseAttention& attention) { return attention.indexer.heads > 0; }

double entries_of(const op::SparseAttention& attention, double tokens) {
  return attention.compression > 0 ? tokens / attention.compression : 0;
}

bool pages_its_keys(const op::SparseAttention& attention, bool prompts) {
  return !prompts || attention.kind == op::SparseKind::kCompressed;
}

KernelFamily sparse_family(const op::SparseAttention& attention, bool prompts) {
  using enum KernelFamily;
  if (attention.kind == op::SparseKind::kLatent) return prompts ? kDsaPrefill : kDsaDecode;
  if (attention.kind == op::SparseKind::kBlocks) return prompts ? kMsaPrefill : kMsaDecode;
  if (has_indexer(attention)) return prompts ? kCsaPrefill : kCsaDecode;
  return prompts ? kHcaPrefill : kHcaDecode;
}

}  // namespace

SparseMasks sparse_masks(const op::SparseAttention& attention) {
  constexpr double kLongest = 1e9;  // tokens; beyond any context
  const auto first = [&](double tokens) {
    return tokens > 0 ? last_tokens(static_cast<int>(std::min(tokens, kLongest))) : AttentionMask{};
  };
  return {first(1.0 * attention.top_k * attention.compression), first(attention.window)};
}

KernelKey sparse_key(const op::SparseAttention& attention, bool prompts) {
  return {sparse_family(attention, prompts), kernel_format({attention.shape.kv_dtype})};
}

// Each query has entries of its own, so a tile holds only the heads of one query, in prompts too.
// A decoding query fetches its entries from memory; those of a prompt find them in L2.
KernelLoad sparse_load(const op::SparseAttention& attention, bool prompts, const SparseWork& work) {
  const AttentionShape& shape = attention.shape;
  const bool blocks = attention.kind == op::SparseKind::kBlocks;
  const double seen = entries_of(attention, work.chosen) + (attention.window > 0 ? work.recent : 0);
  const double scored = has_indexer(attention) ? entries_of(attention, work.context) : 0;
  const bool chooses =
      has_indexer(attention) && entries_of(attention, work.context - work.chosen) >= work.requests;

  KernelLoad load = decode_load(shape, work.queries, seen);
  load.serial = seen / work.queries;
  load.tokens = work.queries;
  load.input = work.queries * shape.qk_dim * bytes_of(Dtype::kBf16);
  load.inner = {};
  load.tasks = has_indexer(attention) && attention.kind == op::SparseKind::kLatent ? 1 : 0;
  load.queries = work.queries * shape.heads;
  load.heads = shape.heads;
  if (prompts && chooses) load.inner = load.streamed;
  if (prompts) load.streamed = {};
  if (blocks && !prompts) load.inner = scored * attention.indexer.heads * kScore;
  if (chooses) {
    load.choices = 1;
    load.output = work.queries * attention.top_k * kScore;
  }
  load.candidates = scored;
  load.scanned = scored / work.queries;
  return load;
}

std::optional<KernelKey> indexer_key(const op::SparseAttention& attention, bool prompts) {
  if (!has_indexer(attention) || attention.kind == op::SparseKind::kBlocks) return {};
  return KernelKey{pages_its_keys(attention, prompts) ? KernelFamily::kPagedIndexer
                                                      : KernelFamily::kGatheredIndexer,
                   {Dtype::kFp8}};
}

// A score is the sum over the heads of weight x ReLU(query . key). The paged kernel spreads a
// query's keys over the GPU; the other goes through them in one loop, for a few queries at once.
KernelLoad indexer_load(const op::SparseAttention& attention, bool prompts,
                        const SparseWork& work) {
  const op::Indexer& indexer = attention.indexer;
  const double scored = entries_of(attention, work.context);
  constexpr double kBlockRows = 128;  // queries x heads in a thread block, in DeepGEMM
  const double keys = scored / work.queries * work.requests;
  const double block_requests = kBlockRows / indexer.heads * work.requests / work.queries;
  const double loop =
      scored / work.queries * std::clamp(block_requests, 1.0, std::max(1.0, work.requests));
  return {.streamed = keys * (indexer.head_dim * bytes_of(Dtype::kFp8) + kScore),
          .useful = Flops{2.0 * scored * indexer.heads * indexer.head_dim},
          .serial = pages_its_keys(attention, prompts) ? 1 : loop,
          .queries = work.queries * indexer.heads};
}

SparseAttentionTimer::SparseAttentionTimer(const Gpu& gpu, const Profile& profile,
                                           const op::SparseAttention& attention, bool prompts,
                                           Warnings& warnings)
    : attention_(attention),
      prompts_(prompts),
      block_(gpu, profile, sparse_key(attention, prompts),
             {attention.shape.qk_dim, "values a head"}, {attention.shape.heads, "heads"},
             warnings) {
  if (const auto key = indexer_key(attention, prompts)) {
    indexer_ = LoadTimer(gpu, profile, *key, {attention.indexer.head_dim, "values a head"},
                         {attention.indexer.heads, "heads"}, warnings);
  }
}

Seconds SparseAttentionTimer::operator()(const SparseWork& work) const {
  if (work.queries <= 0) return {};
  const Seconds scores =
      indexer_ ? (*indexer_)(indexer_load(attention_, prompts_, work), work.queries) : Seconds{};
  return scores + block_(sparse_load(attention_, prompts_, work), work.queries);
}

}  // namespace moesim::detail
