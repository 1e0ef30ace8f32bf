#include "sim/step/context_operators.hpp"

#include <algorithm>

namespace moesim::detail {

std::size_t ContextOperators::number_of(const AttentionMask& mask) {
  if (std::ranges::count(masks_, mask) == 0) masks_.push_back(mask);
  ensure(masks_.size() <= RankLoad::kMostMasks, "a model has too many attention masks");
  return std::ranges::find(masks_, mask) - masks_.begin();
}

void ContextOperators::add(const op::DecodeAttention& decode, const PlacedOperator& placed) {
  decodes_.push_back({{placed.site.gpu(), *placed.site.profile, decode.shape, placed.warnings},
                      1.0 * placed.layers,
                      number_of(decode.mask),
                      1.0 / placed.op.context_shards});
  per_key_[number_of(decode.mask)] += decode_load(decode.shape, 1, 1).streamed /
                                      placed.site.gpu().memory_bandwidth() / kStreamingShare *
                                      placed.layers / placed.op.context_shards;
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
  const auto timer = [&](bool prompts) {
    return SparseAttentionTimer(placed.site.gpu(), *placed.site.profile, sparse, prompts,
                                placed.warnings);
  };
  const SparseMasks masks = sparse_masks(sparse);
  sparse_.push_back({timer(false), timer(true), 1.0 * placed.layers, number_of({}),
                     number_of(masks.chosen), number_of(masks.recent),
                     1.0 / placed.op.context_shards});
}

void ContextOperators::add(const op::ContextExchange& exchange, const PlacedOperator& placed) {
  exchanges_.push_back({exchange, placed.site.collectives(placed.site.pool->cp),
                        placed.site.costs(), 1.0 * placed.layers});
  exchanges_.back().group.check(Collective::kAllGather, placed.warnings);
  exchanges_.back().group.check(Collective::kReduceScatter, placed.warnings);
}

Traffic ContextOperators::exchange(const RankLoad& load) const {
  Traffic traffic;
  for (const auto& [sizes, group, costs, layers] : exchanges_) {
    Seconds& time = group.crosses_network() ? traffic.time.network : traffic.time.nvlink;
    if (load.decoders > 0) {
      const Bytes queries = sizes.per_query * load.decode_tokens;
      time += layers * gather_and_scatter(group, costs, queries);
      traffic.latency += layers * gather_and_scatter(group, costs, sizes.per_query);
      traffic.sent.add(ring_bytes(group, queries), 2 * layers);
    }
    if (load.prompts > 0) {
      const Bytes kv = sizes.per_cached_token * (load.cached_tokens + load.prompt_tokens);
      time += layers * costs.collective(group.all_gather(kv));
      traffic.sent.add(ring_bytes(group, kv), layers);
    }
  }
  return traffic;
}

void ContextOperators::add(const op::Recurrence& recurrence, const PlacedOperator& placed) {
  const auto timer = [&](bool prompts) {
    return RecurrenceTimer(placed.site.gpu(), *placed.site.profile, recurrence, prompts,
                           placed.warnings);
  };
  recurrences_.push_back({timer(false), timer(true), 1.0 * placed.layers});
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
  const double prompts = load.prompts;
  const double tokens = load.prompt_tokens;
  Seconds time{};
  for (const auto& each : recurrences_) time += each.layers * each.prefill({prompts, tokens});
  for (const auto& each : sparse_) {
    time += each.layers * each.prefill({prompts, std::max(prompts, tokens * each.share),
                                        load.pairs[each.context] * each.share,
                                        load.pairs[each.chosen] * each.share,
                                        load.pairs[each.recent] * each.share});
  }
  for (const auto& each : prefills_) {
    time += each.layers * each.timer(load.prompt_tokens, load.pairs[each.mask]);
  }
  for (const auto& each : cache_gemms_) time += each.layers * each.timer(load.cached_tokens);
  return time;
}

// Each draft token is a query of its own.
Seconds ContextOperators::of_sparse_and_recurrent_decodes(const RankLoad& load) const {
  const double requests = load.decoders;
  const double tokens = std::max(load.decode_tokens, load.decoders);
  const auto read = [&](std::size_t mask) { return load.keys[mask] * tokens / requests; };
  Seconds time{};
  for (const auto& each : recurrences_) time += each.layers * each.decode({requests, tokens});
  for (const auto& each : sparse_) {
    time += each.layers * each.decode({requests, tokens, read(each.context) * each.share,
                                       read(each.chosen) * each.share, read(each.recent)});
  }
  return time;
}

void ContextOperators::check_sizes(int decoders, int prompt_tokens, Warnings& warnings) const {
  for (const auto& each : decodes_) {
    if (decoders > 0) each.timer.check_tokens(decoders, warnings);
  }
  for (const auto& each : prefills_) {
    if (prompt_tokens > 0) each.timer.check_tokens(prompt_tokens, warnings);
  }
  const auto check_both = [&](const auto& each) {
    each.decode.check_tokens(decoders, warnings);
    each.prefill.check_tokens(prompt_tokens, warnings);
  };
  std::ranges::for_each(sparse_, check_both);
  std::ranges::for_each(recurrences_, check_both);
}

}  // namespace moesim::detail
