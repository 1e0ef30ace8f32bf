#include "sim/experts/routing_controls.hpp"

#include <algorithm>
#include <numeric>

namespace moesim {

RoutingControls::RoutingControls(const Scenario& scenario, Router& router)
    : scenario_(&scenario), router_(&router), keyer_(scenario, 1, router) {
  const Controls& controls = scenario.controls;
  if (controls.route_cache) {
    cache_.emplace(*controls.route_cache, scenario.model.vocabulary, Seed(scenario.seed));
  }
  if (!controls.spare_capacity_fill) return;
  const int domains = static_cast<int>(scenario.workload.domain_names().size());
  overlap_.assign(domains, std::vector<double>(domains));
  for (int layer = 0; layer < router.layers(); ++layer) {
    ExpertLoad shares;
    for (int a = 0; a < domains; ++a)
      shares.push_back(router.expected_shares(keyer_.plain_table(a), layer));
    for (int a = 0; a < domains; ++a) {
      for (int b = 0; b < domains; ++b) {
        overlap_[a][b] +=
            std::inner_product(shares[a].begin(), shares[a].end(), shares[b].begin(), 0.0);
      }
    }
  }
}

void RoutingControls::decide(Sequence& sequence) {
  const Controls& controls = scenario_->controls;
  const Request& request = sequence.request;
  RoutingTraits& traits = sequence.traits;
  traits.subject =
      request.conversation < 0 ? request.id : hash_pair(request.conversation, request.topic);
  if (controls.pinning && request.input_tokens > controls.pinning->above_tokens) {
    traits.pinned_group =
        static_cast<int>(pinned_++ % (router_->experts() / controls.pinning->group_experts));
  }
  if (cache_) cache_->look_up(sequence);
  if (controls.dynamic_temperature) {
    traits.heated_from = first_repeat(sequence, controls.dynamic_temperature->repeats);
    heated_ += traits.heated_from >= 0 ? 1 : 0;
  }
}

// The position after `repeats` tokens in a row had the same first choice in the first MoE layer.
int RoutingControls::first_repeat(const Sequence& sequence, int repeats) const {
  ExpertId last = kNoExpert;
  int run = 0;
  for (int position = 0; position + 1 < sequence.final_tokens(); ++position) {
    const ExpertId expert = router_->preference(keyer_.keys(sequence, position), 0).next();
    run = expert == last ? run + 1 : 1;
    last = expert;
    if (run >= repeats) return position + 1;
  }
  return -1;
}

const std::vector<double>& RoutingControls::domain_costs(std::span<const RankStep* const> ranks) {
  costs_.assign(overlap_.size(), 0);
  const auto add = [&](std::size_t domain, int tokens) {
    for (std::size_t other = 0; other < costs_.size(); ++other)
      costs_[other] += tokens * overlap_[domain][other];
  };
  for (const RankStep* rank : ranks) {
    for (const Chunk& chunk : rank->chunks) add(chunk.sequence->request.domain, chunk.tokens);
    for (std::size_t domain = 0; rank->decoders > 0 && domain < costs_.size(); ++domain) {
      add(domain, rank->decoding->by_domain()[domain]);
    }
  }
  return costs_;
}

ExpertLoad expected_load(const Scenario& scenario, Router& router) {
  const Workload& workload = scenario.workload;
  const std::vector<std::string> names = workload.domain_names();
  const TokenKeyer keyer(scenario, 1, router);
  std::map<std::uint32_t, double> tokens;  // by table
  Rng rng = Seed(scenario.seed).stream("expected lengths");
  for (const RequestClass& group : workload.all_classes()) {
    const auto domain = static_cast<int>(std::ranges::find(names, group.domain) - names.begin());
    double& prompts = tokens[keyer.plain_table(domain)];
    double& replies = tokens[keyer.reply_table(domain)];
    if (!workload.trace.empty()) prompts = replies = 1;
    for (int draw = 0; draw < 256 && workload.trace.empty(); ++draw) {
      prompts += group.share * group.input_tokens.draw(rng);
      replies += group.share * group.output_tokens.draw(rng);
    }
  }
  ExpertLoad load(router.layers(), std::vector<double>(router.experts()));
  for (const auto& [table, count] : tokens) {
    for (int layer = 0; layer < router.layers(); ++layer) {
      const std::vector<double> shares = router.expected_shares(table, layer);
      for (int expert = 0; expert < router.experts(); ++expert)
        load[layer][expert] += count * shares[expert];
    }
  }
  return load;
}

}  // namespace moesim
