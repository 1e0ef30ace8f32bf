#include "sim/evidence/evidence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <cmath>
#include <map>

#include "core/embedded.hpp"
#include "sim/evidence/own_evidence.hpp"
#include "sim/scenario/engine_release.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_evidence();

namespace detail {
namespace {

const EngineCosts& built_in_costs(const Deployment& deployment) {
  static const auto all = [] {
    std::map<std::string, EngineCosts, std::less<>> loaded;
    const Catalog catalog = engine_costs_catalog();
    for (const std::string_view name : catalog.names())
      loaded.emplace(name, catalog.load<EngineCosts>(name));
    return loaded;
  }();
  const std::string& name = engine_release(deployment).engine_costs;
  return all.find(name.empty() ? name_of(kEngines, deployment.engine) : name)->second;
}

// A cost that a scenario sets is what it says.
void keep_given_costs(const EngineCosts& costs, const EngineCosts& usual, TermValues& factors) {
  using enum term::Index;
  using C = EngineCosts;
  constexpr auto kTermOf =
      std::to_array<std::pair<double C::*, term::Index>>({{&C::step_us, kSampling},
                                                          {&C::request_us, kSampling},
                                                          {&C::host_step_us, kHost},
                                                          {&C::host_request_us, kHost},
                                                          {&C::small_kernel_us, kSmallKernels},
                                                          {&C::eager_kernel_us, kLaunches},
                                                          {&C::activation_passes, kActivations},
                                                          {&C::collective_scale, kLinkTransfer},
                                                          {&C::collective_scale, kLinkLatency},
                                                          {&C::collective_sync_us, kLinkLatency},
                                                          {&C::frontend_ms, kFrontend},
                                                          {&C::frontend_token_us, kTokenising},
                                                          {&C::intake_token_us, kTokenising},
                                                          {&C::intake_us, kIntake},
                                                          {&C::hand_off_ms, kHandOff},
                                                          {&C::draft_us, kDrafting},
                                                          {&C::warm_up_ms, kWarmUp}});
  for (const auto& [member, index] : kTermOf) {
    if (costs.*member != usual.*member) factors[index] = 1;
  }
}

// The evidence is of the engines' kernels, and says nothing of those of moesim-calibrate.
void keep_own_kernels(const Profile& profile, TermValues& factors) {
  using enum term::Index;
  for (const KernelFit& fit : profile.kernels) {
    if (fit.origin.backend != kCalibratorBackend) continue;
    if (fit.key.family == KernelFamily::kExperts)
      factors[kExpertFloor] = factors[kExpertWeights] = factors[kExpertCompute] = 1;
    if (fit.key.family == KernelFamily::kDecodeGqa)
      factors[kAttentionFloor] = factors[kCacheReads] = factors[kDecodeAttention] = 1;
  }
}

// That the least time of every kernel follows an empty kernel's is an assumption.
void scale_to_node(const NodeScales& node, TermValues& factors) {
  using enum term::Index;
  for (const term::Index each :
       {kSmallKernels, kGemmFloors, kAttentionFloor, kExpertFloor, kSampling})
    factors[each] /= node.graph_launch;
  factors[kLaunches] /= node.eager_launch;
  factors[kLinkLatency] /= node.small_messages;
}

}  // namespace

void describe(Fields& fields, EvidenceGroup& group) {
  std::string traits = fmt::format("{}", fmt::join(group.traits, " "));
  fields.text({"traits", "What its pools have in common"}, traits);
  if (!traits.empty()) boost::split(group.traits, traits, [](char c) { return c == ' '; });
  fields.integer({"runs", "That had such a pool"}, group.runs);
  fields.integer({"families", "Of those runs"}, group.families);
  std::vector<double> effects(group.effects.begin(), group.effects.end());
  fields.numbers({"effects", "The logarithm of a factor on each term"}, effects, {-10, 10});
  fields.check(effects.size() == term::kCount, "effects", "must have a number for each term");
  std::ranges::copy(effects, group.effects.begin());
}

void describe(Fields& fields, ErrorPart& part) {
  fields.text({"name", "Of a source of error, or of a kind of figure"}, part.name);
  fields.number({"variance", "Of a logarithm"}, part.variance, {0, 100});
}

void describe(Fields& fields, Evidence& evidence) {
  int version = 1;
  fields.integer({"format_version", "1"}, version, {1, 1e9});
  fields.check(version == 1, "format_version", "is from a newer moesim; upgrade, or fit again");
  fields.text({"origin", "What was fitted"}, evidence.origin);
  std::vector<std::string> terms;
  terms.reserve(kTermLabels.size());
  for (const TermLabel& label : kTermLabels) terms.emplace_back(label.name);
  std::vector<std::string> given = terms;
  fields.texts({"terms", "In the order of each group's effects"}, given);
  fields.check(given == terms, "terms", "are not this version's; fit again");
  fields.list({"sources", "What each source of doubt adds to the error of a step's time"},
              evidence.sources);
  fields.list({"scatters", "The error of each kind of figure beyond that"}, evidence.scatters);
  fields.list({"groups", "A pool has the effects of every group that covers it"}, evidence.groups);
}

bool EvidenceGroup::covers(const Traits& of_pool) const {
  return std::ranges::all_of(traits, [&](const std::string& trait) {
    return std::ranges::find(of_pool, trait) != of_pool.end();
  });
}

const EvidenceGroup* Evidence::find(const Traits& traits) const {
  const auto found = std::ranges::find_if(groups, [&](const EvidenceGroup& group) {
    return group.traits.size() == traits.size() && group.covers(traits);
  });
  return found == groups.end() ? nullptr : &*found;
}

const Evidence& published_evidence() {
  static const auto evidence = Catalog("evidence", builtin_evidence()).load<Evidence>("published");
  return evidence;
}

const Evidence& evidence_of(const Deployment& deployment) {
  return deployment.own_evidence ? *deployment.own_evidence : published_evidence();
}

bool fitted_to_own_runs(const EngineCosts& costs) { return costs.origin.starts_with("fitted"); }

bool takes_evidence(const Scenario& scenario, const Pool& pool) {
  return profile_of(pool).engine_costs.takes_evidence && !scenario.model.vision &&
         scenario.deployment.evidence != EvidenceUse::kNone;
}

Traits traits_in_use(const Scenario& scenario, const Pool& pool) {
  Traits traits = traits_of(scenario, pool);
  if (scenario.deployment.evidence == EvidenceUse::kGeneral)
    std::erase_if(traits, [](const std::string& trait) { return trait.starts_with("model="); });
  return traits;
}

TermValues term_factors(const Evidence& evidence, const Traits& traits) {
  TermValues factors{};
  for (const EvidenceGroup& group : evidence.groups) {
    if (!group.covers(traits)) continue;
    for (std::size_t i = 0; i < term::kCount; ++i) factors[i] += group.effects[i];
  }
  for (double& factor : factors) factor = std::exp(factor);
  return factors;
}

TermValues term_factors(const Scenario& scenario, const Pool& pool) {
  const Deployment& deployment = scenario.deployment;
  TermValues factors = takes_evidence(scenario, pool)
                           ? term_factors(evidence_of(deployment), traits_in_use(scenario, pool))
                           : same_for_all(1);
  if (const EngineCosts& costs = profile_of(pool).engine_costs; !fitted_to_own_runs(costs))
    keep_given_costs(costs, built_in_costs(deployment), factors);
  keep_own_kernels(profile_of(pool), factors);
  scale_to_node(node_scales_of(pool), factors);
  const TermValues own = own_effects(scenario, pool);
  for (std::size_t i = 0; i < term::kCount; ++i)
    factors[i] *= std::exp(own[i]) * deployment.slowdown;
  return factors;
}

}  // namespace detail
}  // namespace moesim
