#include "sim/evidence/own_evidence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <cmath>

namespace moesim::detail {
namespace {

Traits own_traits(const Scenario& scenario, const Pool& pool) {
  Traits traits = traits_of(scenario, pool);
  const Model& model = scenario.model;
  if (model.family.empty())
    traits.push_back(fmt::format("model={}x{}", model.layers.size(), model.hidden));
  traits.push_back(fmt::format("size={}x{}", model.layers.size(), model.hidden));
  traits.push_back(fmt::format("quarter={}", engine_month(scenario.deployment).value_or(0) / 3));
  traits.push_back(fmt::format("layout=tp{}dp{}ep{}pp{}", pool.tp, pool.dp, pool.ep, pool.pp));
  // A space would end the trait.
  for (std::string& trait : traits) std::ranges::replace(trait, ' ', '_');
  return traits;
}

struct LevelRule {
  std::vector<std::string_view> kinds;
  std::vector<std::string_view> sources;  // of doubt, in uncertainty.cpp
  double of_deployment = 0;               // a multiple of that source
};

// The multiples were chosen on the published runs (docs/evidence.md). They add up to more than 1,
// since a run that is far off has more often a cause of its own than one that it shares.
const std::vector<LevelRule>& level_rules() {
  static const std::vector<LevelRule> rules{
      {{}, {}, 0.1},
      {{"gpu"}, {"gpu"}},
      {{"gpu", "format"}, {"borrowed"}},
      {{"model"}, {"model", "routing"}},
      {{"engine", "generation"}, {"engine_here"}},
      {{"engine", "quarter"}, {"release"}},
      {{"engine", "role"}, {"split"}},
      {{"engine", "drafts"}, {"drafts"}},
      {{"model", "engine", "generation"}, {"model_here"}},
      {{"model", "size", "engine", "gpu", "quarter"}, {}, 0.7},
      {{"model", "size", "engine", "gpu", "quarter", "format", "role", "layout"}, {}, 4.5},
  };
  return rules;
}

const OwnEffect* find_group(const OwnRuns& own, const Traits& group) {
  const auto found = std::ranges::find(own.groups, group_name(group), &OwnEffect::traits);
  return found == own.groups.end() ? nullptr : &*found;
}

}  // namespace

std::string group_name(const Traits& group) { return fmt::format("{}", fmt::join(group, " ")); }

std::vector<OwnLevel> own_levels(const Scenario& scenario, const Pool& pool) {
  const Traits traits = own_traits(scenario, pool);
  const Circumstances circumstances = circumstances_of(scenario);
  const auto variance = [&](std::string_view source) {
    return source_variance(source, circumstances, evidence_of(scenario.deployment));
  };
  std::vector<OwnLevel> levels;
  for (const auto& [kinds, sources, of_deployment] : level_rules()) {
    OwnLevel level{.variance = of_deployment * variance("deployment")};
    for (const std::string_view kind : kinds)
      level.group.push_back(fmt::format("{}={}", kind, trait_value(traits, kind)));
    for (const std::string_view source : sources) level.variance += variance(source);
    if (level.variance > 0) levels.push_back(std::move(level));
  }
  return levels;
}

// Terms go by name, so that a profile outlasts a change to their list.
TermValues own_effects(const Scenario& scenario, const Pool& pool) {
  TermValues effects{};
  const std::optional<OwnRuns>& own = profile_of(pool).own_runs;
  if (!own) return effects;
  const Traits traits = own_traits(scenario, pool);
  for (const OwnEffect& each : own->groups) {
    EvidenceGroup group;
    if (!each.traits.empty())
      boost::split(group.traits, each.traits, [](char c) { return c == ' '; });
    if (!group.covers(traits)) continue;
    for (std::size_t i = 0; i < own->terms.size(); ++i) {
      const auto* label = std::ranges::find(kTermLabels, own->terms[i], &TermLabel::name);
      if (label != kTermLabels.end()) effects[label - kTermLabels.begin()] += each.effects[i];
    }
  }
  return effects;
}

// Two errors that share the part s of their variance have the correlation s, so one explains s^2 of
// the other. Even of the same deployment a run leaves something, as loads stress other terms.
OwnKnowledge own_knowledge(const Scenario& resolved) {
  // After one run of a held-out family, for 80% intervals (docs/evidence.md).
  constexpr double kLeftByOneRun = 0.42;
  constexpr double kScatterLeftByOneRun = 0.45;
  const Pool& pool = resolved.deployment.pool;
  const std::optional<OwnRuns>& own = profile_of(pool).own_runs;
  if (!own) return {};
  OwnKnowledge known;
  double all = 0;
  double shared = 0;
  int fewest = own->runs;
  for (const OwnLevel& level : own_levels(resolved, pool)) {
    const OwnEffect* group = find_group(*own, level.group);
    all += level.variance;
    known.same_runs = group == nullptr ? 0 : group->runs;
    if (group == nullptr) continue;
    shared += level.variance;
    known.runs = std::max(known.runs, group->runs);
    fewest = std::min(fewest, group->runs);
  }
  if (shared == 0) return {};
  const double explained = std::pow(shared / all, 2);
  const double more = 1 / std::sqrt(std::max(1, fewest));
  known.left = 1 - explained * (1 - kLeftByOneRun * more);
  if (known.same_runs > 0) known.scatter_left = kScatterLeftByOneRun;
  return known;
}

}  // namespace moesim::detail
