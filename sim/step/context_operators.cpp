#include "sim/step/context_operators.hpp"

#include <algorithm>

namespace moesim::detail {
namespace {

// Assumptions, since no table times linear attention: the shares of peak that its kernels reach.
constexpr double kRecurrenceBandwidthShare = 0.7;
constexpr double kRecurrenceFlopShare = 0.1;

}  // namespace

std::size_t ContextOperators::number_of(const AttentionMask& mask) {
  if (std::ranges::count(masks_, mask) == 0) masks_.push_back(mask);
  ensure(masks_.size() <= RankLoad::kMostMasks, "a model has too many attention masks");
  return std::ranges::find(masks_, mask) - masks_.begin();
}

void ContextOperators::add(const op::DecodeAttention& decode, const PlacedOperator& placed) {
  decodes_.push_back({{placed.site.gpu(), *placed.site.profile, decode.shape, placed.warnings},
                      1.0 * placed.layers,
                      number_of(decode.mask)});
}

void ContextOperators::add(const op::PrefillAttention& prefill, const PlacedOperator& placed) {
  prefills_.push_back({{placed.site.gpu(), *placed.site.profile, prefill.shape, placed.warnings},
                       1.0 * placed.layers,
                       number_of(prefill.mask)});
}

void ContextOperators::add(const op::CacheGemm& gemm, const PlacedOperator& placed) {
  cache_gemms_.push_back({{placed.site.gpu(), *placed.site.profile, gemm.matrix, placed.warnings},
                          1.0 * placed.layers});
}

void ContextOperators::add(const op::SparseAttention& sparse, const PlacedOperator& placed) {
  const int seen = sparse.top_k + sparse.window;
  const AttentionMask mask = seen > 0 ? last_tokens(seen) : AttentionMask{};
  add(op::DecodeAttention{sparse.shape, mask}, placed);
  add(op::PrefillAttention{sparse.shape, mask}, placed);
}

// A decoding request's one update hides behind reading and writing its state.
void ContextOperators::add(const op::Recurrence& recurrence, const PlacedOperator& placed) {
  const Gpu& gpu = placed.site.gpu();
  state_ +=
      2.0 * placed.layers * recurrence.state / (gpu.memory_bandwidth() * kRecurrenceBandwidthShare);
  token_ += placed.layers * recurrence.per_token / (gpu.peak(Dtype::kBf16) * kRecurrenceFlopShare);
  warn_once(placed.warnings,
            "Linear attention is timed from its bytes and FLOPs, not from measurements.");
}

void ContextOperators::measure_prompts(std::span<const Chunk> chunks, RankLoad& load) const {
  load.cached_tokens = 0;
  load.pairs = {};
  for (const Chunk& chunk : chunks) {
    load.cached_tokens += chunk.first;
    for (std::size_t i = 0; i < masks_.size(); ++i) {
      load.pairs[i] += masks_[i].pairs(chunk.first + chunk.tokens) - masks_[i].pairs(chunk.first);
    }
  }
}

Seconds ContextOperators::of_prompts(const RankLoad& load) const {
  Seconds time = load.prompts * state_ + load.prompt_tokens * token_;
  for (const auto& each : prefills_) {
    time += each.layers * each.timer(load.prompt_tokens, load.pairs[each.mask]);
  }
  for (const auto& each : cache_gemms_) time += each.layers * each.timer(load.cached_tokens);
  return time;
}

void ContextOperators::check_sizes(int decoders, int prompt_tokens, Warnings& warnings) const {
  for (const auto& each : decodes_) {
    if (decoders > 0) each.timer.check_tokens(decoders, warnings);
  }
  for (const auto& each : prefills_) {
    if (prompt_tokens > 0) each.timer.check_tokens(prompt_tokens, warnings);
  }
}

}  // namespace moesim::detail
