#include "planning/search/offers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "planning/search/space.hpp"
#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/engine_release.hpp"

namespace moesim {
namespace {

constexpr std::array kUsualFabrics{"ib-hdr", "ib-ndr"};
// Tokens a step, with 1, 2 and 3 drafts: DeepSeek-R1 in InferenceX's runs of 2026. For any other
// model they are an assumption.
constexpr std::array kUsualAcceptanceLengths{1.82, 2.2, 2.55};

std::vector<NodeOffer> nodes_on_offer(const Scenario& scenario) {
  std::vector<NodeOffer> offers = planning_of(scenario).nodes;
  if (!offers.empty()) return offers;
  offers.push_back({scenario.cluster.node});
  if (scenario.cost.rent_usd_per_gpu_hour) return offers;  // the rent of other GPUs is unknown
  for (const std::string_view name : node_catalog().names()) {
    if (scenario.cluster.node.name != name) offers.push_back({node_catalog().load<Node>(name)});
  }
  return offers;
}

Speculation drafts_yielding(int tokens, double length) {
  constexpr double kPrecision = 1e-4;
  Speculation drafts{tokens, 0};
  for (double step = 0.5; step > kPrecision / 2; step /= 2) {
    const Speculation more{tokens, drafts.acceptance_rate + step};
    if (detail::acceptance_length(more) <= length) drafts = more;
  }
  drafts.acceptance_rate = std::round(drafts.acceptance_rate * 1000) / 1000;
  return drafts;
}

}  // namespace

std::vector<Scenario> scenarios_on_offer(const Scenario& scenario) {
  std::vector<Scenario> scenarios;
  for (const NodeOffer& offer : nodes_on_offer(scenario)) {
    Scenario& added = scenarios.emplace_back(scenario);
    added.name.clear();
    added.cluster.node = offer.node;
    if (offer.rent_usd_per_gpu_hour) added.cost.rent_usd_per_gpu_hour = offer.rent_usd_per_gpu_hour;
    scenario.require(
        added.cost.rent_usd_per_gpu_hour || offer.node.price.usd > 0,
        planning_of(scenario).nodes.empty() ? "cluster.node" : "planning.nodes",
        fmt::format(
            "the node {} has no price, so it would always be the cheapest; give it a \"price\"",
            offer.node.name));
    Pool& pool = added.deployment.pool;
    pool.replicas = pool.tp = pool.dp = pool.ep = pool.pp = 0;
    added.deployment.prefill.reset();
    if (offer.node.gpu.name == scenario.cluster.node.gpu.name) continue;
    // The timings and the rent were given for the cluster's GPU. What serving runs taught carries.
    const std::optional<OwnRuns> own = pool.profile ? pool.profile->own_runs : std::nullopt;
    pool.profile.reset();
    if (own) {
      pool.profile = detail::release_profile(added.deployment, offer.node);
      pool.profile->own_runs = own;
    }
    if (added.planning) added.planning->rent_usd_per_gpu_hour.reset();
  }
  return scenarios;
}

namespace detail {

std::vector<Fabric> fabrics_on_offer(const Scenario& scenario) {
  std::vector<Fabric> fabrics;
  for (const FabricOffer& offer : planning_of(scenario).fabrics) fabrics.push_back(offer.fabric);
  if (!fabrics.empty()) return fabrics;
  fabrics.push_back(scenario.cluster.fabric);
  if (scenario.cost.rent_usd_per_gpu_hour) return fabrics;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && std::ranges::count(fabrics, name, &Fabric::name) == 0)
      fabrics.push_back(fabric_catalog().load<Fabric>(name));
  };
  add(scenario.cluster.node.fabric);
  for (const char* name : kUsualFabrics) add(name);
  return fabrics;
}

// A version, a profile, a memory fraction and a backend each mean something for one engine only.
std::vector<Engine> engines_on_offer(const Scenario& scenario) {
  const Deployment& given = scenario.deployment;
  const bool tied = !given.engine_version.empty() || given.pool.profile ||
                    given.pool.memory_fraction || !given.moe_backend.empty();
  std::vector<Engine> engines = planning_of(scenario).engines;
  scenario.require(
      !tied || std::ranges::count(engines, given.engine) == std::ssize(engines), "planning.engines",
      "names another engine than the one that the deployment's engine_version, profile, "
      "memory_fraction or moe_backend is for; remove those, or this list");
  if (!engines.empty()) return engines;
  engines.push_back(given.engine);
  if (tied || !given.engine_is_open || given.engine != Deployment{}.engine) return engines;
  for (const Choice<Engine>& other : kEngines) {
    const std::string& vendor = engine_release(other.value, "").vendor;
    if (other.value != given.engine &&
        (vendor.empty() || (vendor == "amd") == scenario.cluster.node.gpu.from_amd()))
      engines.push_back(other.value);
  }
  return engines;
}

std::vector<std::optional<Speculation>> drafts_on_offer(const Scenario& scenario) {
  const PlanningSettings planning = planning_of(scenario);
  const std::optional<Speculation>& given = scenario.deployment.speculative;
  const bool has_mtp = scenario.model.mtp_layers > 0;
  std::vector<double> lengths = planning.acceptance_lengths;
  if (lengths.empty() && !given)
    lengths.assign(kUsualAcceptanceLengths.begin(), kUsualAcceptanceLengths.end());
  std::vector<int> depths = planning.draft_tokens;
  if (depths.empty()) {
    if ((given && planning.acceptance_lengths.empty()) || (!given && !has_mtp) ||
        scenario.deployment.phase == Phase::kPrefill)
      return {given};
    for (int depth = 0; depth <= std::ssize(lengths); ++depth) depths.push_back(depth);
  }
  std::vector<std::optional<Speculation>> offers;
  for (const int depth : depths) {
    std::optional<Speculation>& drafts = offers.emplace_back();
    if (depth == 0) continue;
    scenario.require(given || has_mtp, "planning.draft_tokens",
                     "the model has no MTP layers; describe a drafter in deployment.speculative");
    scenario.require(
        lengths.empty() || depth <= std::ssize(lengths), "planning.acceptance_lengths",
        fmt::format("has no length for {} drafts; give one for each depth from 1", depth));
    drafts = given.value_or(Speculation{});
    drafts->tokens = depth;
    if (!lengths.empty())
      drafts->acceptance_rate = drafts_yielding(depth, lengths[depth - 1]).acceptance_rate;
  }
  return offers;
}

void change_engine(Deployment& deployment, Engine engine) {
  const EngineRelease& before = engine_release(deployment);
  deployment.engine = engine;
  deployment.engine_is_open = false;
  const EngineRelease& after = engine_release(deployment);
  const auto follow = [&](auto setting, auto usual) {
    if (deployment.*setting == before.*usual) deployment.*setting = after.*usual;
  };
  follow(&Deployment::batching, &EngineRelease::batching);
  follow(&Deployment::graphs_with_prompts, &EngineRelease::graphs_with_prompts);
  follow(&Deployment::overlap_scheduling, &EngineRelease::overlap_scheduling);
  follow(&Deployment::trim_windows, &EngineRelease::trim_windows);
}

double acceptance_length(const Speculation& drafts) {
  double length = 1;
  for (int i = 1; i <= drafts.tokens; ++i) length += std::pow(drafts.acceptance_rate, i);
  return length;
}

}  // namespace detail
}  // namespace moesim
