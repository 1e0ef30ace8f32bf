#include "planning/token_costs.hpp"

#include <algorithm>

#include "planning/search/step_curve.hpp"

namespace moesim {
namespace {

double price_of_gpus(const Scenario& scenario, const Pool& pool) {
  const Cluster one_node{scenario.node_of(pool), 1, scenario.cluster.fabric};
  return estimate_cost(scenario.cost, {{one_node, one_node.gpus(), 1}}, {}, 0).tco_usd *
         pool.gpus() / one_node.gpus();
}

}  // namespace

TokenCosts detail::token_costs(const Scenario& resolved, const Demand& demand, double highest,
                               double hit_rate, TokenRates served, double usd_per_hour) {
  constexpr double kMostOfPrompts = 0.99;
  const Deployment& deployment = resolved.deployment;
  const Pool& entry = *entry_pool(deployment).pool;
  const double input = demand.input_tokens.mean;
  const double fresh = std::max(1.0, input * (1 - hit_rate));
  // Of a replica, for one prompt's fresh tokens, if they are on average half way through `length`.
  const StepCurve curve(resolved, served_model(resolved), entry);
  const auto prompt_s = [&](double length) {
    const double step = 1.0 * entry.max_batch_tokens * entry.dp;
    return in_seconds(curve({0, 0, 1.0 * entry.max_batch_tokens, step, length})) * fresh / step /
           entry.pp;
  };
  const double with_cached = prompt_s(2 * input - fresh);
  double of_prompts = std::min(kMostOfPrompts, highest / entry.replicas * with_cached);
  if (deployment.phase != Phase::kBoth) of_prompts = deployment.phase == Phase::kPrefill ? 1 : 0;
  if (deployment.prefill) {
    const double prefill = price_of_gpus(resolved, entry);
    of_prompts = prefill / std::max(1e-9, prefill + price_of_gpus(resolved, deployment.pool));
  }
  const double of_cached = of_prompts * std::max(0.0, 1 - prompt_s(fresh) / with_cached);
  const auto each = [&](double share, double tokens_per_s) {
    return tokens_per_s > 0 ? share * usd_per_hour / (tokens_per_s * 3600 / 1e6) : 0;
  };
  TokenCosts costs{each(of_prompts - of_cached, served.input_per_s * (1 - hit_rate)),
                   {},
                   each(1 - of_prompts, served.output_per_s)};
  if (hit_rate > 0) costs.cached_usd = each(of_cached, served.input_per_s * hit_rate);
  return costs;
}

void describe(Fields& fields, TokenCosts& costs) {
  fields.number({"input", "Prompt tokens that are computed"}, costs.input_usd);
  fields.number({"cached", "Those that hit the prefix cache; absent if none do"}, costs.cached_usd);
  fields.number({"output", "The three together pay the whole bill"}, costs.output_usd);
}

}  // namespace moesim
