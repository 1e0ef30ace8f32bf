#include "sim/experts/exchange.hpp"

#include <algorithm>
#include <bit>

namespace moesim {
namespace {

// DeepEP's layouts: FP8 values have one FP32 scale for every 128, and a message a 16-byte header.
constexpr double kFp8Bytes = 1 + 4.0 / 128;
constexpr Bytes kHeader{16};

// That `draws` of `population`, without replacement, include one of the `marked`.
double chance_of_any(double population, double marked, int draws) {
  double none = 1;
  for (int i = 0; i < draws; ++i) none *= std::max(0.0, 1 - marked / (population - i));
  return 1 - none;
}

// That a token chooses an expert in one of `places`, which hold equal runs of the experts. It first
// chooses groups of experts; a place with some of those is taken to have their average number.
double chance_to_reach(const Experts& experts, int places) {
  const double groups = std::max(1.0, 1.0 * experts.groups / places);  // that a place has a part of
  const double open = chance_of_any(experts.groups, groups, experts.groups_per_token);
  const double candidates = 1.0 * experts.count * experts.groups_per_token / experts.groups;
  return open * chance_of_any(candidates, candidates / places / open, experts.top_k);
}

// DeepEP quantises only to FP8. The later exchanges send whatever the experts multiply.
double dispatched_value_bytes(AllToAll kind, WeightFormat experts) {
  if (kind == AllToAll::kNccl) return 2;
  if (detail::is_deepep(kind)) return experts.dtype == Dtype::kFp8 ? kFp8Bytes : 2;
  if (activation_bits(experts) == 4) return bytes_of(experts.dtype).value;
  return activation_bits(experts) == 8 ? kFp8Bytes : 2;
}

}  // namespace

bool detail::fuses_exchange(const StageSite& site) {
  return site.pool->all_to_all == AllToAll::kMegaMoe &&
         site.topology->domain_of(site.first) ==
             site.topology->domain_of(site.first + site.pool->stage_gpus() - 1);
}

ExchangeMode exchange_mode(AllToAll kind, bool prompts) {
  if (kind == AllToAll::kNccl) return ExchangeMode::kAllToAll;
  if (kind == AllToAll::kMori) return ExchangeMode::kMori;
  if (!detail::is_deepep(kind)) return ExchangeMode::kOneSided;
  const bool normal = kind == AllToAll::kDeepEpNormal || (kind == AllToAll::kDeepEp && prompts);
  return normal ? ExchangeMode::kNormal : ExchangeMode::kLowLatency;
}

TokenExchange::TokenExchange(const StageSite& site, Warnings& warnings)
    : kind_(site.pool->all_to_all),
      group_gpus_(site.scenario->placement.group_gpus.value_or(site.pool->slices())),
      gathers_tokens_(group_gpus_ > (site.scenario->placement.sharding == Sharding::kGatherWeights
                                         ? site.pool->slices()
                                         : 1)),
      tp_(site.pool->tp),
      costs_(site.costs()),
      hidden_state_(2.0 * detail::routed_hidden(*site.model)),
      stage_(site.collectives(site.pool->stage_gpus())),
      group_(site.collectives(group_gpus_)),
      received_(stage_.ranks() / group_gpus_),
      only_group_(site.model->experts.count),
      turns_(site.model->experts.count),
      fused_(detail::fuses_exchange(site)) {
  dispatched_ = Bytes{detail::routed_hidden(*site.model) *
                      dispatched_value_bytes(kind_, site.model->precision.experts)} +
                kHeader;
  for (int rank = 0; rank < site.pool->ep; ++rank) {
    group_of_rank_.push_back(rank * site.pool->slices() / group_gpus_);
  }
  const Phase phase = site.scenario->deployment.phase;
  if (kind_ == AllToAll::kMegaMoe && !fused_) {
    warn_once(warnings,
              "mega_moe needs one NVLink domain, so its exchange and experts are timed apart.");
  }
  if (!fused_ && phase != Phase::kDecode) stage_.check(exchange_mode(kind_, true), warnings);
  if (!fused_ && phase != Phase::kPrefill) stage_.check(exchange_mode(kind_, false), warnings);
  if (gathers_tokens_) group_.check(Collective::kAllGather, warnings);
  even_decode_ = even_unit(exchange_mode(kind_, false), site.model->experts);
  even_prompts_ = even_unit(exchange_mode(kind_, true), site.model->experts);
  traffic_ = {};
}

bool TokenExchange::sends_to_each_expert(ExchangeMode mode) const {
  return mode == ExchangeMode::kLowLatency && group_gpus_ == 1;
}

void TokenExchange::run(const Pass& pass, const PassTokens& tokens,
                        std::span<const ExpertId> choices, const detail::ExpertLocations& locations,
                        ExpertTime& time) {
  const ExchangeMode mode = exchange_mode(kind_, pass.prompts);
  count_messages(mode, tokens, choices, locations);
  time.sent.add(sum_up(mode));
  add_time(mode, stage_.exchange_load(mode, traffic_), std::ranges::max(received_), time);
}

void TokenExchange::add_time(ExchangeMode mode, const LinkLoad& load, double most_received,
                             ExpertTime& time) const {
  if (!fused_) {
    const ExchangeTime both = stage_.exchange_time(mode, load, dispatched_, hidden_state_);
    detail::add_collective(
        stage_, costs_.collective(both.dispatch) + costs_.collective(both.combine), time);
  }
  if (!gathers_tokens_) return;
  const Bytes gathered = hidden_state_ * most_received;
  detail::add_collective(group_, gather_and_scatter(group_, costs_, gathered), time);
  time.sent.add(ring_bytes(group_, gathered), 2);
}

TokenExchange::EvenUnit TokenExchange::even_unit(ExchangeMode mode, const Experts& experts) {
  const std::size_t gpus = stage_.ranks();
  const int groups = static_cast<int>(received_.size());
  const double to_group =
      sends_to_each_expert(mode) ? 1.0 * experts.top_k / groups : chance_to_reach(experts, groups);
  const double to_domain = chance_to_reach(experts, std::min(groups, stage_.domains()));
  traffic_.to_rank.assign(gpus * gpus, 0);
  traffic_.to_domain.assign(gpus * stage_.domains(), static_cast<float>(to_domain));
  for (std::size_t from = 0; from < gpus; ++from) {
    for (std::size_t to = from % group_gpus_; to < gpus; to += group_gpus_) {
      traffic_.to_rank[from * gpus + to] = static_cast<float>(to_group);
    }
  }
  const LinkBytes sent = sum_up(mode);
  return {stage_.exchange_load(mode, traffic_), sent, received_.front()};
}

// The links of the GPU that sends most are the busiest.
double TokenExchange::add_expected(int tokens, int busiest, bool prompts, ExpertTime& time) const {
  const EvenUnit& unit = prompts ? even_prompts_ : even_decode_;
  const double average = 1.0 * tokens / stage_.ranks();
  LinkLoad load = unit.load;
  for (Seconds* each : {&load.nvlink, &load.network, &load.tokens}) *each *= ceil_div(busiest, tp_);
  time.sent.add(unit.sent, average);
  add_time(exchange_mode(kind_, prompts), load, unit.received * average, time);
  return unit.received * average;
}

void TokenExchange::count_messages(ExchangeMode mode, const PassTokens& tokens,
                                   std::span<const ExpertId> choices,
                                   const detail::ExpertLocations& locations) {
  const std::size_t gpus = stage_.ranks();
  const std::size_t domains = stage_.domains();
  const std::size_t size = tokens.gpus.size();
  const auto weight = static_cast<float>(tokens.weight);
  const bool each_expert = sends_to_each_expert(mode);
  traffic_.to_rank.assign(gpus * gpus, 0);
  traffic_.to_domain.assign(gpus * domains, 0);
  std::fill(turns_.begin(), turns_.end(), tokens.keys.own[0] >> 8);
  for (int expert = 0; expert < std::ssize(only_group_); ++expert) {
    const std::span<const int> copies = locations.working(expert);
    only_group_[expert] = copies.size() == 1 ? group_of_rank_[copies[0]] : -1;
  }
  const auto group_for = [&](ExpertId expert) {
    if (only_group_[expert] >= 0) return only_group_[expert];
    const std::span<const int> copies = locations.working(expert);
    return group_of_rank_[copies[turns_[expert]++ % static_cast<unsigned>(copies.size())]];
  };
  // A token's groups are gathered as bits, 64 at a time, so that none is sent to twice.
  std::array<int, kMaxRoutedExperts> groups;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (std::size_t token = 0; token < size; ++token) {
    const int from = tokens.gpus[token];
    const int lane = group_gpus_ > 1 ? from % group_gpus_ : 0;
    float* to_gpu = &traffic_.to_rank[from * gpus + lane];
    float* to_domain = &traffic_.to_domain[from * domains];
    int count = 0;
    for (std::size_t i = token; i < choices.size(); i += size) {
      if (choices[i] != kNoExpert) groups[count++] = group_for(choices[i]);
    }
    for (int i = 0; each_expert && i < count; ++i) to_gpu[groups[i]] += weight;
    int last_domain = -1;
    for (int first = 0; first < std::ssize(received_); first += 64) {
      std::uint64_t reached = 0;
      for (int i = 0; i < count; ++i)
        reached |= static_cast<std::uint64_t>((groups[i] & ~63) == first) << (groups[i] & 63);
      for (; reached != 0; reached &= reached - 1) {
        const int to = (first + std::countr_zero(reached)) * group_gpus_;
        if (!each_expert) to_gpu[to] += weight;
        const int domain = stage_.domain_of(to + lane);
        if (domain != last_domain) to_domain[last_domain = domain] += weight;
      }
    }
  }
}

// Also fills `received_`.
LinkBytes TokenExchange::sum_up(ExchangeMode mode) {
  const int gpus = stage_.ranks();
  const bool relayed = is_relayed(mode);
  std::fill(received_.begin(), received_.end(), 0);
  double near = 0;
  double far = 0;
  double within_node = 0;  // over PCIe
  const auto beyond_nvlink = [&](int from, int to) -> double& {
    return stage_.node_of(from) == stage_.node_of(to) ? within_node : far;
  };
  for (int from = 0; from < gpus; ++from) {
    const int home = stage_.domain_of(from);
    for (int to = from % group_gpus_, group = 0; to < gpus; to += group_gpus_, ++group) {
      const double messages = traffic_.to_rank[from * gpus + to];
      received_[group] += messages;
      if (to != from)
        (relayed || stage_.domain_of(to) == home ? near : beyond_nvlink(from, to)) += messages;
    }
    for (int to = 0; relayed && to < gpus; ++to) {  // once for each other domain
      const int domain = stage_.domain_of(to);
      if (domain != home && (to == 0 || stage_.domain_of(to - 1) != domain))
        beyond_nvlink(from, to) += traffic_.to_domain[from * stage_.domains() + domain];
    }
  }
  const Bytes both_ways = (dispatched_ + hidden_state_) / gpus;
  return {both_ways * near, both_ways * far, both_ways * within_node};
}

}  // namespace moesim
