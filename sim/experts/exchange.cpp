#include "sim/experts/exchange.hpp"

#include <algorithm>

namespace moesim {
namespace {

// DeepEP's layouts: FP8 values have one FP32 scale for every 128, and a message a 16-byte header.
constexpr double kFp8Bytes = 1 + 4.0 / 128;
constexpr Bytes kHeader{16};

}  // namespace

ExchangeMode exchange_mode(AllToAll kind, bool prompts) {
  if (kind == AllToAll::kNccl) return ExchangeMode::kAllToAll;
  const bool normal = kind == AllToAll::kDeepEpNormal || (kind == AllToAll::kDeepEp && prompts);
  return normal ? ExchangeMode::kNormal : ExchangeMode::kLowLatency;
}

TokenExchange::TokenExchange(const StageSite& site, Warnings& warnings)
    : kind_(site.pool->all_to_all),
      group_gpus_(site.scenario->placement.group_gpus.value_or(site.pool->slices())),
      gathers_tokens_(group_gpus_ > (site.scenario->placement.sharding == Sharding::kGatherWeights
                                         ? site.pool->slices()
                                         : 1)),
      costs_(&site.costs()),
      hidden_state_(2.0 * site.model->hidden),
      stage_(site.collectives(site.pool->stage_gpus())),
      group_(site.collectives(group_gpus_)),
      received_(stage_.ranks() / group_gpus_),
      turns_(site.model->experts.count) {
  const bool fp8 = kind_ != AllToAll::kNccl && site.model->precision.experts.dtype == Dtype::kFp8;
  dispatched_ = Bytes{site.model->hidden * (fp8 ? kFp8Bytes : 2)} + kHeader;
  for (int rank = 0; rank < site.pool->ep; ++rank) {
    group_of_rank_.push_back(rank * site.pool->slices() / group_gpus_);
  }
  const Phase phase = site.scenario->deployment.phase;
  if (phase != Phase::kDecode) stage_.check(exchange_mode(kind_, true), warnings);
  if (phase != Phase::kPrefill) stage_.check(exchange_mode(kind_, false), warnings);
  if (gathers_tokens_) group_.check(Collective::kAllGather, warnings);
}

void TokenExchange::run(const Pass& pass, const PassTokens& tokens,
                        std::span<const ExpertId> choices, const ExpertHomes& homes,
                        ExpertTime& time) {
  const ExchangeMode mode = exchange_mode(kind_, pass.prompts);
  count_messages(mode, tokens, choices, homes);
  time.sent.add(sum_up(mode));
  const ExchangeTime exchange = stage_.exchange(mode, traffic_, dispatched_, hidden_state_);
  time.exchange += costs_->collective(exchange.dispatch) + costs_->collective(exchange.combine);
  if (!gathers_tokens_) return;
  const Bytes gathered = hidden_state_ * *std::max_element(received_.begin(), received_.end());
  time.exchange += gather_and_scatter(group_, *costs_, gathered);
  time.sent.add(ring_bytes(group_, gathered), 2);
}

void TokenExchange::count_messages(ExchangeMode mode, const PassTokens& tokens,
                                   std::span<const ExpertId> choices, const ExpertHomes& homes) {
  const std::size_t gpus = stage_.ranks();
  const std::size_t domains = stage_.domains();
  const int size = static_cast<int>(tokens.gpus.size());
  const auto weight = static_cast<float>(tokens.weight);
  const bool each_expert = mode == ExchangeMode::kLowLatency && group_gpus_ == 1;
  traffic_.to_rank.assign(gpus * gpus, 0);
  traffic_.to_domain.assign(gpus * domains, 0);
  last_to_gpu_.assign(gpus, -1);
  last_to_domain_.assign(domains, -1);
  std::fill(turns_.begin(), turns_.end(), tokens.keys.own[0] >> 8);
  for (int token = 0; token < size; ++token) {
    const int from = tokens.gpus[token];
    const int lane = from % group_gpus_;
    float* to_gpu = &traffic_.to_rank[from * gpus];
    float* to_domain = &traffic_.to_domain[from * domains];
    for (std::size_t i = token; i < choices.size(); i += size) {
      const ExpertId expert = choices[i];
      if (expert == kNoExpert) continue;
      const std::span<const int> copies = homes.working(expert);
      const int rank = copies.size() == 1 ? copies[0] : copies[turns_[expert]++ % copies.size()];
      const int to = group_of_rank_[rank] * group_gpus_ + lane;
      const int domain = stage_.domain_of(to);
      to_gpu[to] += weight * static_cast<float>(each_expert || last_to_gpu_[to] != token);
      to_domain[domain] += weight * static_cast<float>(last_to_domain_[domain] != token);
      last_to_gpu_[to] = last_to_domain_[domain] = token;
    }
  }
}

// Also fills `received_`.
LinkBytes TokenExchange::sum_up(ExchangeMode mode) {
  const int gpus = stage_.ranks();
  const bool relayed = mode == ExchangeMode::kNormal;
  std::fill(received_.begin(), received_.end(), 0);
  double near = 0;
  double far = 0;
  for (int from = 0; from < gpus; ++from) {
    const int home = stage_.domain_of(from);
    for (int to = from % group_gpus_, group = 0; to < gpus; to += group_gpus_, ++group) {
      const double messages = traffic_.to_rank[from * gpus + to];
      received_[group] += messages;
      if (to != from) (relayed || stage_.domain_of(to) == home ? near : far) += messages;
    }
    for (int domain = 0; relayed && domain < stage_.domains(); ++domain) {
      if (domain != home) far += traffic_.to_domain[from * stage_.domains() + domain];
    }
  }
  const Bytes both_ways = (dispatched_ + hidden_state_) / gpus;
  return {both_ways * near, both_ways * far};
}

}  // namespace moesim
