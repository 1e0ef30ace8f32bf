#include "sim/evidence/uncertainty.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "hardware/kernel_times.hpp"
#include "sim/evidence/own_evidence.hpp"

namespace moesim::detail {
namespace {

using Kinds = std::vector<std::string_view>;

// Null if no run had the pool's traits of those kinds, or the pool lacks one.
const EvidenceGroup* group_of(const Traits& traits, const Evidence& evidence, const Kinds& kinds) {
  Traits wanted;
  for (const std::string_view kind : kinds)
    wanted.push_back(fmt::format("{}={}", kind, trait_value(traits, kind)));
  return evidence.find(wanted);
}

// Each family of runs tells about as much of a group as its spread did beforehand.
double unknown(const Circumstances& of, const Evidence& evidence, const Kinds& kinds) {
  const EvidenceGroup* group = group_of(of.traits, evidence, kinds);
  return 1.0 / (1 + (group == nullptr ? 0 : group->families));
}

double unmeasured_quarters(const Circumstances& of, const Evidence& evidence) {
  const std::string engine = fmt::format("engine={}", trait_value(of.traits, "engine"));
  return static_cast<double>(std::ranges::count_if(of.traits, [&](const std::string& trait) {
    return trait.starts_with("date=") && evidence.find({engine, trait}) == nullptr;
  }));
}

using Of = const Circumstances&;
using By = const Evidence&;

constexpr std::string_view kOwnBenchmark = "a benchmark of this deployment, given to moesim fit";

constexpr auto kDoubtSources = std::to_array<DoubtSource>({
    {"deployment", [](Of, By) { return 1.0; }, kOwnBenchmark},
    {"model", [](Of of, By by) { return unknown(of, by, {"model"}); },
     "a benchmark of this model on any GPU, given to moesim fit"},
    {"model_here",
     [](Of of, By by) {
       return unknown(of, by, {"model", "engine", "generation"});
     },
     "a benchmark of this model on this engine and GPU, given to moesim fit"},
    {"gpu", [](Of of, By by) { return unknown(of, by, {"gpu"}); },
     "a benchmark of any model on this GPU, given to moesim fit"},
    {"engine_here",
     [](Of of, By by) {
       return unknown(of, by, {"engine", "generation"});
     },
     "a benchmark of any model on this engine and GPU, given to moesim fit"},
    {"release", unmeasured_quarters,
     "a benchmark of this release of the engine, given to moesim fit"},
    {"borrowed", [](Of of, By) { return of.borrowed; },
     "timings of this GPU's kernels in these formats, given to moesim fit"},
    {"split", [](Of of, By) { return trait_value(of.traits, "role") == "whole" ? 0.0 : 1.0; },
     kOwnBenchmark},
    {"routing", [](Of of, By) { return of.unknown_routing ? 1.0 : 0.0; },
     "a recording of this model's routing (scripts/record_routing.py), given to moesim fit"},
    {"drafts", [](Of of, By) { return trait_value(of.traits, "drafts").empty() ? 0.0 : 1.0; },
     kOwnBenchmark},
});

double variance_of(const DoubtSource& source, const Circumstances& of, const Evidence& evidence) {
  const auto part = std::ranges::find(evidence.sources, source.name, &ErrorPart::name);
  return part == evidence.sources.end() ? 0 : part->variance * source.weight(of, evidence);
}

// Of the dense products, the experts and decode attention.
double borrowed_share(const Scenario& scenario) {
  const Pool& pool = scenario.deployment.pool;
  const Model model = served_model(scenario);
  std::vector<KernelKey> keys{
      {KernelFamily::kGemm, kernel_format(model.precision.attention)},
      decode_key({.latent = model.attention.latent(), .kv_dtype = model.precision.kv})};
  if (model.experts.count > 0)
    keys.push_back({KernelFamily::kExperts, kernel_format(model.precision.experts)});
  const auto borrowed = [&](KernelKey key) {
    Warnings warnings;
    find_fit(scenario.node_of(pool).gpu, profile_of(pool), key, warnings);
    return std::ranges::any_of(warnings, [](const std::string& warning) {
      return warning.find(" in the profile ") != warning.npos;
    });
  };
  return static_cast<double>(std::ranges::count_if(keys, borrowed)) / std::ssize(keys);
}

std::string nearest_runs(const Traits& traits, const Evidence& evidence) {
  const std::string_view engine = trait_value(traits, "engine");
  const std::string gpus = fmt::format("{} GPUs", trait_value(traits, "generation"));
  const std::pair<Kinds, std::string> likenesses[] = {
      {{"model", "engine", "generation"},
       fmt::format("this model's family on {} and {}", engine, gpus)},
      {{"model", "engine"}, fmt::format("this model's family on {}, on other GPUs", engine)},
      {{"model"}, "this model's family on other engines"},
      {{"engine", "generation"}, fmt::format("other models on {} and {}", engine, gpus)},
      {{"generation"}, fmt::format("other models and engines on {}", gpus)},
      {{"engine"}, fmt::format("other models and GPUs on {}", engine)},
      {{}, "other models, engines and GPUs"}};
  for (const auto& [kinds, text] : likenesses) {
    if (const EvidenceGroup* group = group_of(traits, evidence, kinds)) {
      return fmt::format("adjusted by {} {} run{} of {}", group->runs,
                         &evidence == &published_evidence() ? "published" : "measured",
                         group->runs == 1 ? "" : "s", text);
    }
  }
  return "adjusted by no measured run";
}

}  // namespace

std::span<const DoubtSource> doubt_sources() { return kDoubtSources; }

bool routing_is_guessed(const Scenario& resolved) {
  const RoutingSettings& routing = resolved.routing;
  const Experts& experts = resolved.model.experts;
  return experts.count > 0 && routing.source == RoutingSource::kSynthetic &&
         routing.load_curves.empty() &&
         routing.load_cv == typical_load_cv(experts.count, experts.top_k);
}

bool layout_is_unmeasured(const Scenario& resolved) {
  const Evidence& evidence = evidence_of(resolved.deployment);
  return std::ranges::any_of(pools_of(resolved.deployment), [&](const auto& listed) {
    const Traits traits = traits_of(resolved, *listed.pool);
    const std::string_view exchange = trait_value(traits, "exchange");
    const std::string generation = fmt::format("generation={}", trait_value(traits, "generation"));
    const auto measured = [&](const Choice<Engine>& engine, std::string_view kind) {
      return evidence.find({fmt::format("exchange={}", kind), fmt::format("engine={}", engine.name),
                            generation}) != nullptr;
    };
    return listed.pool->dp > 1 && own_knowledge(resolved).same_runs == 0 &&
           !fitted_to_own_runs(profile_of(*listed.pool).engine_costs) &&
           std::ranges::none_of(kEngines, [&](const Choice<Engine>& engine) {
             // "deepep" runs both of DeepEP's modes.
             return measured(engine, exchange) ||
                    (exchange.starts_with("deepep") && measured(engine, "deepep"));
           });
  });
}

Circumstances circumstances_of(const Scenario& resolved) {
  return {traits_in_use(resolved, resolved.deployment.pool), borrowed_share(resolved),
          routing_is_guessed(resolved)};
}

double source_variance(std::string_view name, const Circumstances& circumstances,
                       const Evidence& evidence) {
  const auto* source = std::ranges::find(kDoubtSources, name, &DoubtSource::name);
  ensure(source != kDoubtSources.end(), "a source of doubt is unknown");
  return variance_of(*source, circumstances, evidence);
}

double step_variance(const Circumstances& circumstances, const Evidence& evidence) {
  double variance = 0;
  for (const DoubtSource& source : kDoubtSources)
    variance += variance_of(source, circumstances, evidence);
  return variance;
}

namespace {

// Costs that were fitted to a user's runs, and those that take no evidence, know their own error.
StepDoubt doubt_before_own_runs(const Scenario& resolved) {
  constexpr double kMedianInDeviations = 0.6745;
  constexpr double kLeastMedian = 0.02;  // a run that is repeated differs by nearly this
  const Pool& pool = resolved.deployment.pool;
  const EngineCosts& costs = profile_of(pool).engine_costs;
  const bool fitted = fitted_to_own_runs(costs);
  if (fitted || !takes_evidence(resolved, pool)) {
    return {
        std::log1p(std::max(costs.tpot_error, kLeastMedian)) / kMedianInDeviations * kEightyPercent,
        fitted ? "with engine costs " + costs.origin : "adjusted by no measured run",
        std::string(kOwnBenchmark)};
  }
  const Evidence& evidence = evidence_of(resolved.deployment);
  const Circumstances of = circumstances_of(resolved);
  const DoubtSource& largest = *std::ranges::max_element(
      kDoubtSources, {}, [&](const DoubtSource& each) { return variance_of(each, of, evidence); });
  const double variance = step_variance(of, evidence);
  double of_model = 0;
  for (const DoubtSource& source : kDoubtSources) {
    if (variance > 0 && (source.name == "model" || source.name == "routing"))
      of_model += variance_of(source, of, evidence) / variance;
  }
  return {kEightyPercent * std::sqrt(variance), nearest_runs(of.traits, evidence),
          std::string(largest.measurement), of_model};
}

}  // namespace

StepDoubt step_doubt(const Scenario& resolved) {
  StepDoubt doubt = doubt_before_own_runs(resolved);
  const OwnKnowledge own = own_knowledge(resolved);
  if (own.runs == 0) return doubt;
  doubt.error *= std::sqrt(own.left);
  const int runs = own.same_runs > 0 ? own.same_runs : own.runs;
  doubt.nearest += fmt::format(", and by {} run{} of your own of {}", runs, runs == 1 ? "" : "s",
                               own.same_runs > 0 ? "this deployment" : "other deployments");
  doubt.narrowed_by =
      own.same_runs > 0
          ? "a benchmark of this deployment at another load, given to moesim fit with the others"
          : kOwnBenchmark;
  if (own.same_runs > 0) doubt.of_model = 0;
  return doubt;
}

double scatter_of(const Evidence& evidence, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find(evidence.scatters, name, &ErrorPart::name);
    if (found != evidence.scatters.end()) return std::sqrt(found->variance);
  }
  return 0;
}

}  // namespace moesim::detail
