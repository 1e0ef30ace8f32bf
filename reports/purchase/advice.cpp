#include "reports/purchase/advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "reports/wording.hpp"
#include "sim/evidence/uncertainty.hpp"

namespace moesim {
namespace {

std::string in_quotes(std::string_view name) { return fmt::format("\"{}\"", name); }

std::string load_text(const Demand& demand, double load) {
  return fmt::format("{} {}", figure(load), demand.unit());
}

std::string carried_text(const Demand& demand, const Assessment& plan) {
  const Bracket& load = plan.max_load;
  return fmt::format("{} ({} to {})", load_text(demand, load.value), figure(load.low),
                     figure(load.high));
}

std::string peak_text(const Demand& demand) {
  return fmt::format("the {} of {}", demand.peak > demand.mean ? "peak" : "demand",
                     load_text(demand, demand.peak));
}

int copies_of(const Assessment& plan) { return plan.at_demand ? plan.at_demand->copies : 1; }

std::string price_text(const Assessment& plan) {
  const Cost& cost = plan.deciding_cost();
  return fmt::format(
      "{} an hour, or {} for a million output tokens{}; {} over {} years{}",
      dollars(cost.usd_per_hour), dollars(cost.usd_per_million_output_tokens),
      plan.at_demand ? "" : " at its highest load", dollars(cost.tco_usd),
      figure(plan.purchase.settings.life_years),
      cost.capex_usd > 0 ? fmt::format(", of which {} up front", dollars(cost.capex_usd)) : "");
}

std::string_view verb_for(const Assessment& plan) {
  return plan.purchase.rented() ? "Rent" : "Buy";
}

// How a plan that meets the SLO compares in cost with the favourite.
std::string cost_gap_text(const Assessment& plan, const Assessment& favourite) {
  const auto measure = [](const Assessment& each) {
    return each.at_demand ? each.at_demand->cost.usd_per_hour
                          : each.cost.usd_per_million_output_tokens;
  };
  const double ratio = measure(favourite) > 0 ? measure(plan) / measure(favourite) : 1;
  if (ratio <= kSameCost && ratio >= 1 / kSameCost) return "the same";
  if (ratio >= 2) return fmt::format("{:.1f} times as much", ratio);
  return fmt::format("{:.0f}% {}", 100 * std::abs(ratio - 1), ratio > 1 ? "more" : "less");
}

std::string standing_sentence(const Comparison& comparison, const Assessment& plan) {
  const std::string name = in_quotes(plan.name);
  const Demand& demand = comparison.demand;
  if (!plan.runs()) return name + " cannot run; see its layout below.";
  if (!plan.launch.possible)
    return fmt::format("{} would not start: {}.", name, plan.launch.reasons[0]);
  if (!plan.meets_slo)
    return fmt::format("{} misses the SLO at any load: {}.", name,
                       missed_text(plan.service.missed));
  if (!plan.broken_limits.empty())
    return fmt::format("{} misses a limit: {}.", name, missed_text(plan.broken_limits));
  const std::string gap =
      cost_gap_text(plan, comparison.plans[comparison.decision.favourite.value_or(0)]);
  if (copies_of(plan) > 1) {
    return fmt::format("{} carries only {}; {} of it would do, and cost {}.", name,
                       carried_text(demand, plan), copies_of(plan), gap);
  }
  return fmt::format("{} costs {}{}, and carries {}.", name, gap,
                     demand.stated() ? "" : " for a token", carried_text(demand, plan));
}

void add_cautions(const Demand& demand, const Assessment& plan, Advice& advice) {
  if (!plan.launch.possible) {
    advice.verdict += fmt::format(" But it would not start: {}.", plan.launch.reasons[0]);
    advice.tone = Tone::kDoubtful;
  }
  if (!plan.at_demand) return;
  const DemandCost& priced = *plan.at_demand;
  if (plan.thin_margin(demand)) {
    advice.reasons.push_back(fmt::format(
        "The margin is thin: if the GPUs are {} slower than simulated, as one real system in ten "
        "would be, it falls short. Before you commit, get {}.",
        percent(plan.profile_error), detail::step_doubt(resolve(plan.scenario)).narrowed_by));
  }
  if (priced.api_usd_per_hour && *priced.api_usd_per_hour < priced.cost.usd_per_hour) {
    advice.reasons.push_back(fmt::format("At this demand the API is cheaper still, at {} an hour.",
                                         dollars(*priced.api_usd_per_hour)));
  }
}

Advice advise_without_favourite(const Comparison& comparison) {
  Advice advice{"No plan can run.", Tone::kBad};
  if (comparison.decision.nearest) {
    const Assessment& nearest = comparison.plans[*comparison.decision.nearest];
    advice.verdict = fmt::format(
        "No plan meets the SLO{}. {} comes nearest: {}.",
        nearest.meets_slo ? " within the limits" : "", in_quotes(nearest.name),
        missed_text(nearest.meets_slo ? nearest.broken_limits : nearest.service.missed));
  }
  for (std::size_t i = 0; i < comparison.plans.size(); ++i) {
    if (i != comparison.decision.nearest)
      advice.reasons.push_back(standing_sentence(comparison, comparison.plans[i]));
  }
  return advice;
}

std::string choice_verdict(const Comparison& comparison, const Assessment& plan) {
  const Demand& demand = comparison.demand;
  std::vector<std::string> rivals;
  for (const std::size_t rival : comparison.decision.rivals)
    rivals.push_back(in_quotes(comparison.plans[rival].name));
  if (!rivals.empty())
    return fmt::format("Too close to call between {} and {}.", in_quotes(plan.name),
                       fmt::join(rivals, " and "));
  if (!demand.stated())
    return fmt::format("{} {}: it has the cheapest tokens within the SLO.", verb_for(plan),
                       in_quotes(plan.name));
  if (copies_of(plan) > 1) {
    return fmt::format("No plan carries {} as it stands. The cheapest way is to {} {} of {}.",
                       peak_text(demand), plan.purchase.rented() ? "rent" : "buy", copies_of(plan),
                       in_quotes(plan.name));
  }
  return fmt::format("{} {}: it is the cheapest plan that carries {} within the SLO.",
                     verb_for(plan), in_quotes(plan.name), peak_text(demand));
}

// The cheapest plan that carries the peak even at the bottom of its interval.
const Assessment* safe_choice(const Comparison& comparison) {
  const Assessment* safe = nullptr;
  for (const Assessment& plan : comparison.plans) {
    if (!plan.at_demand || !plan.launch.possible || !plan.broken_limits.empty() ||
        copies_of(plan) > 1 || plan.thin_margin(comparison.demand))
      continue;
    if (safe == nullptr || plan.deciding_cost().usd_per_hour < safe->deciding_cost().usd_per_hour)
      safe = &plan;
  }
  return safe;
}

const Contender* safe_choice(const Cheapest& cheapest) {
  const Contender* safe = nullptr;
  for (const auto* contenders : {&cheapest.by_node, &cheapest.frontier}) {
    for (const Contender& each : *contenders) {
      if (each.safe && (safe == nullptr || each.cost.tco_usd < safe->cost.tco_usd)) safe = &each;
    }
  }
  return safe;
}

std::string flip_subject(const Flip& flip) {
  if (flip.input == "price") return fmt::format("the servers of {} cost", in_quotes(flip.plan));
  if (flip.input == "rent") return fmt::format("the rent of {} were", in_quotes(flip.plan));
  if (flip.input == "electricity") return "electricity cost";
  if (flip.input == "service_life") return "the service life were";
  return flip.input == "traffic" ? "traffic were" : "routing were";
}

std::string flip_amount(const Flip& flip) {
  const bool more = flip.factor > 1;
  if (flip.input == "routing_skew") return more ? "twice as skewed" : "half as skewed";
  if (flip.factor >= 2)
    return fmt::format("{:.1f} times as {}", flip.factor,
                       flip.input == "service_life" ? "long" : "much");
  const bool life = flip.input == "service_life";
  const char* direction = life ? (more ? "longer" : "shorter") : (more ? "more" : "less");
  return fmt::format("{:.0f}% {}", 100 * std::abs(flip.factor - 1), direction);
}

std::string threshold_text(std::string_view who, std::string_view rival, double utilisation) {
  if (utilisation > 1) return fmt::format("{} never beats {}.", who, rival);
  return fmt::format("{} beats {} above {:.0f}% utilisation.", who, rival, 100 * utilisation);
}

Advice advise_so_far(const Cheapest& cheapest) {
  if (!cheapest.best)
    return {"STOPPED EARLY, before any plan was found to meet the SLO.", Tone::kDoubtful};
  const Assessment& best = *cheapest.best;
  Advice advice{
      fmt::format("STOPPED EARLY: the cheapest so far that carries {} within the SLO is {}.",
                  peak_text(cheapest.demand), hardware_text(best.scenario)),
      Tone::kDoubtful};
  advice.reasons = {
      fmt::format("It costs {}.", price_text(best)),
      fmt::format("Run it as {}.", full_layout_text(best.scenario)),
      "Its highest load was not searched for, so the peak stands for it; moesim compare "
      "best.json finds it."};
  return advice;
}

}  // namespace

std::string hardware_text(const Scenario& scenario) {
  const Cluster& cluster = scenario.cluster;
  return fmt::format("{} x {}{}", cluster.nodes, cluster.node.name,
                     cluster.nodes > 1 ? " on " + cluster.fabric.name : "");
}

std::string full_layout_text(const Scenario& scenario) {
  const Deployment& deployment = scenario.deployment;
  std::string text = deployment_text(scenario);
  if (deployment.kv_dtype.value_or(scenario.model.precision.kv) != scenario.model.precision.kv) {
    text += fmt::format(", {} KV", name_of(kDtypes, deployment.kv_dtype.value_or(Dtype::kBf16)));
  }
  if (deployment.pool.exchanges_tokens())
    text += fmt::format(", {}", name_of(kAllToAlls, deployment.pool.all_to_all));
  if (scenario.placement.redundant_experts > 0)
    text += fmt::format(", {} redundant experts", scenario.placement.redundant_experts);
  return text +
         fmt::format(", {} tokens a step", detail::entry_pool(deployment).pool->max_batch_tokens);
}

std::string bottleneck_text(const Bottleneck& bottleneck) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kWords{
      {{"kv_memory", "KV memory"},
       {"batch_limit", "the batch limit"},
       {"prefill_pool", "the prefill pool"},
       {"expert_capacity", "the experts' capacity"},
       {"nvlink", "communication over NVLink"},
       {"pcie", "communication over PCIe"},
       {"fabric", "communication over the fabric"},
       {"slowest_rank", "waiting for the slowest rank"},
       {"experts", "the experts' weights and arithmetic"},
       {"dense", "the dense layers"}}};
  const auto found =
      std::ranges::find(kWords, bottleneck.resource, [](const auto& row) { return row.first; });
  return fmt::format("{} ({}); {}", found != kWords.end() ? found->second : bottleneck.resource,
                     bottleneck.evidence,
                     bottleneck.limit == "overloaded" ? "the queue starts to grow"
                                                      : bottleneck.limit + " gives way first");
}

std::string missed_text(const std::vector<SloCheck>& checks) {
  std::vector<std::string> parts;
  parts.reserve(checks.size());
  for (const SloCheck& check : checks)
    parts.push_back(check.key == "overloaded" ? "the queue keeps growing" : check_text(check));
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string task_text(const Demand& demand, const Slo& slo) {
  std::string text = demand.stated() ? load_text(demand, demand.mean) : "No stated demand";
  if (demand.peak > demand.mean) text += fmt::format(", {} at the daily peak", figure(demand.peak));
  if (demand.turns > 1) text += fmt::format("; {} requests a session", figure(demand.turns));
  text += fmt::format("; {} tokens in and {} out on average", figure(demand.input_tokens.mean),
                      figure(demand.output_tokens.mean));
  const char* before = "; SLO";
  for (const auto& [key, limit] : slo.limits)
    text += fmt::format("{} {} {}", std::exchange(before, ","), key, figure(limit));
  return text;
}

Advice advise(const Comparison& comparison) {
  const Decision& decision = comparison.decision;
  if (!decision.favourite) return advise_without_favourite(comparison);
  const Assessment& favourite = comparison.plans[*decision.favourite];
  Advice advice{choice_verdict(comparison, favourite),
                decision.winner() && copies_of(favourite) == 1 ? Tone::kGood : Tone::kDoubtful};
  advice.reasons.push_back(fmt::format(
      "{} carries {}. {} {}.", in_quotes(favourite.name),
      carried_text(comparison.demand, favourite),
      copies_of(favourite) > 1 ? fmt::format("{} of it cost", copies_of(favourite)) : "It costs",
      price_text(favourite)));
  if (copies_of(favourite) > 1 && favourite.at_demand &&
      !favourite.at_demand->peak.missed.empty()) {
    advice.reasons.push_back(fmt::format("One alone misses the SLO: {}.",
                                         missed_text(favourite.at_demand->peak.missed)));
  }
  add_cautions(comparison.demand, favourite, advice);
  for (const Assessment& plan : comparison.plans) {
    if (&plan != &favourite) advice.reasons.push_back(standing_sentence(comparison, plan));
  }
  if (std::ranges::any_of(comparison.plans, [&](const Assessment& plan) {
        return plan.scenario.model.name != favourite.scenario.model.name;
      })) {
    advice.reasons.emplace_back(
        "The plans serve different models. That their answers are equally good is your "
        "assumption.");
  }
  if (const Assessment* safe = safe_choice(comparison);
      safe != nullptr && favourite.thin_margin(comparison.demand)) {
    advice.reasons.push_back(fmt::format(
        "If you cannot measure first, {} is the cheapest that is safe.", in_quotes(safe->name)));
  }
  return advice;
}

Advice advise(const Cheapest& cheapest) {
  if (cheapest.interrupted) return advise_so_far(cheapest);
  const Demand& demand = cheapest.demand;
  if (!cheapest.best) {
    Advice advice{fmt::format("Nothing that was searched meets the SLO at {}.", peak_text(demand)),
                  Tone::kBad};
    if (cheapest.nearest) {
      advice.reasons.push_back(
          fmt::format("{} comes nearest ({}): {}.", hardware_text(*cheapest.nearest),
                      full_layout_text(*cheapest.nearest), missed_text(cheapest.missed)));
    }
    advice.reasons.push_back(fmt::format("Loosen the SLO, or allow more under \"planning\": {}.",
                                         cheapest.clusters_over_limits > 0
                                             ? "a larger budget, or more power"
                                             : "max_gpus, nodes or weight_dtypes"));
    return advice;
  }
  const Assessment& best = *cheapest.best;
  Advice advice{fmt::format("{} {}: the cheapest found that carries {} within the SLO.",
                            verb_for(best), hardware_text(best.scenario), peak_text(demand)),
                Tone::kGood};
  advice.reasons = {fmt::format("It costs {}.", price_text(best)),
                    fmt::format("Run it as {}.", full_layout_text(best.scenario)),
                    fmt::format("It carries up to {}. Its bottleneck is {}.",
                                carried_text(demand, best), bottleneck_text(best.bottleneck))};
  const Model& model = best.scenario.model;
  const Model served = served_model(best.scenario);
  if (bytes_of(weight_dtype(served)) < bytes_of(weight_dtype(model)) ||
      bytes_of(served.precision.kv) < bytes_of(model.precision.kv)) {
    advice.reasons.emplace_back(
        "That has fewer bits than the checkpoint. moesim does not predict accuracy: check it, or "
        "set deployment.weight_dtype and kv_dtype.");
  }
  add_cautions(demand, best, advice);
  if (const Contender* safe = safe_choice(cheapest); safe != nullptr && best.thin_margin(demand)) {
    advice.reasons.push_back(
        fmt::format("If you cannot measure first, {} at {} an hour is safe ({}).",
                    hardware_text(safe->scenario), dollars(safe->cost.usd_per_hour),
                    full_layout_text(safe->scenario)));
  }
  if (cheapest.by_node.size() > 1 && cheapest.by_node[0].cost.tco_usd > 0) {
    const Contender& next = cheapest.by_node[1];
    advice.reasons.push_back(
        fmt::format("The next node type, as {}, costs {:.0f}% more.", hardware_text(next.scenario),
                    100 * (next.cost.tco_usd / cheapest.by_node[0].cost.tco_usd - 1)));
  }
  return advice;
}

std::vector<std::string> flip_sentences(const Comparison& comparison) {
  const std::vector<Flip>& flips = comparison.decision.flips;
  std::vector<std::string> sentences;
  if (!comparison.decision.favourite || comparison.plans.size() < 2) return sentences;
  sentences.reserve(flips.size() + 2);
  for (const Flip& flip : flips) {
    sentences.push_back(fmt::format(
        "If {} {}, {}.", flip_subject(flip), flip_amount(flip),
        flip.winner.empty() ? "no plan would do" : in_quotes(flip.winner) + " would win"));
  }
  const auto flipped = [&](std::string_view input) {
    return std::ranges::count(flips, input, &Flip::input) > 0;
  };
  std::vector<std::string_view> steady;
  if (!flipped("price") && !flipped("rent")) steady.emplace_back("prices");
  if (!flipped("electricity")) steady.emplace_back("electricity");
  if (!flipped("service_life")) steady.emplace_back("service life");
  if (!flipped("traffic") && comparison.demand.stated()) steady.emplace_back("traffic");
  if (!steady.empty())
    sentences.push_back(fmt::format("No change within a factor of {}: {}.", kFarthestFlip,
                                    fmt::join(steady, ", ")));
  if (!flipped("routing_skew") && !comparison.skew_factors.empty())
    sentences.emplace_back("No change with routing half or twice as skewed.");
  return sentences;
}

std::vector<std::string> break_even_sentences(const Assessment& plan) {
  if (!plan.break_even) return {};
  const BreakEven& even = *plan.break_even;
  std::vector<std::string> sentences{
      fmt::format("Owning costs {} a GPU-hour.", dollars(even.owned_usd_per_gpu_hour))};
  if (even.owning_beats_renting) {
    sentences.push_back(threshold_text(
        "It",
        fmt::format("renting as needed at {}", dollars(even.rent_usd_per_gpu_hour.value_or(0))),
        *even.owning_beats_renting));
  }
  if (even.owning_beats_api)
    sentences.push_back(threshold_text("Owning", "the API", *even.owning_beats_api));
  if (even.renting_beats_api)
    sentences.push_back(threshold_text("Renting all day", "the API", *even.renting_beats_api));
  if (sentences.size() > 1 && plan.at_demand)
    sentences.push_back(
        fmt::format("The demand gives {:.0f}%.", 100 * plan.at_demand->utilisation));
  return sentences;
}

std::string search_sentence(const Cheapest& cheapest) {
  const SearchTally& tally = cheapest.tally;
  std::string text = fmt::format(
      "Of {} candidates, {} did not fit in memory, {} would not start, {} were ruled out by "
      "bounds, {} cost no less than the winner, and {} were simulated.",
      figure(tally.listed), figure(tally.out_of_memory), figure(tally.unlaunchable),
      figure(tally.ruled_out_by_bounds), figure(tally.dearer), figure(tally.simulated));
  if (tally.passed_over > 0 && !cheapest.interrupted) {
    text += fmt::format(
        " {} were passed over after likelier ones failed; raise planning.attempts to try more.",
        figure(tally.passed_over));
  }
  if (cheapest.clusters_over_limits > 0)
    text += fmt::format(" {} clusters were beyond the budget or the power.",
                        cheapest.clusters_over_limits);
  return text;
}

std::string plan_heading(const Assessment& plan) {
  const std::string hardware = hardware_text(plan.scenario);
  return hardware.starts_with(plan.name) ? hardware : fmt::format("{}: {}", plan.name, hardware);
}

std::string launch_heading(const Launch& launch) {
  return fmt::format(
      "Start {} {}replica{}{}. MODEL is the checkpoint, and HOST0 and so on are addresses.",
      launch.replicas, launch.pool == "main" ? "" : launch.pool + " ",
      launch.replicas > 1 ? "s" : "",
      launch.nodes > 1 ? fmt::format(" of {} hosts", launch.nodes) : "");
}

}  // namespace moesim
