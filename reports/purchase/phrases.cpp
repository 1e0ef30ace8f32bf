#include "reports/purchase/phrases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "planning/search/space.hpp"
#include "reports/wording.hpp"
#include "sim/evidence/uncertainty.hpp"

namespace moesim {
namespace {

using Words = std::pair<std::string_view, std::string_view>;

// What a key of the SLO or of a budget limits, and a value of it.
std::string limited_text(std::string_view key) {
  static constexpr std::array<Words, 12> kSubjects{{
      {"ttft", "the wait for the first token"},
      {"tpot", "the time for each further token"},
      {"itl", "a pause between tokens"},
      {"e2e", "the time for a whole reply"},
      {"drop_rate", "the share of expert work that is dropped"},
      {"rejected_share", "the share of requests turned away"},
      {"memory_gb_per_gpu", "the memory used on a GPU"},
      {"usd_per_million_output_tokens", "the cost of a million output tokens"},
      {"output_tokens_per_s", "the output"},
      {"max_capex_usd", "the purchase price"},
      {"max_tco_usd", "the total cost"},
      {"max_power_kw", "the rated power"},
  }};
  static constexpr std::array<Words, 5> kStatistics{{{"_mean_ms", " (on average)"},
                                                     {"_p50_ms", " (half of the time)"},
                                                     {"_p95_ms", " (95% of the time)"},
                                                     {"_p99_ms", " (99% of the time)"},
                                                     {"_max_ms", " (at worst)"}}};
  std::string text(key);
  for (const auto& [start, words] : kSubjects) {
    if (detail::limited_figure(key).starts_with(start)) text = words;
  }
  if (const std::string_view owner = detail::limited_class(key); !owner.empty())
    text += fmt::format(" in {}", owner);
  for (const auto& [end, words] : kStatistics) {
    if (key.ends_with(end)) text += words;
  }
  return text;
}

std::string limited_value_text(std::string_view key, double value) {
  if (key.ends_with("_ms")) return time_text(value);
  if (key.find("usd") != std::string_view::npos) return dollars(value);
  if (key == "memory_gb_per_gpu") return figure(value) + " GB";
  if (key == "max_power_kw") return figure(value) + " kW";
  return key == "output_tokens_per_s" ? figure(value) + " tokens/s" : percent(value);
}

std::string load_text(const Demand& demand, double load) {
  return fmt::format("{} {}", figure(load), demand.unit());
}

std::string threshold_text(std::string_view who, std::string_view rival, double utilisation) {
  if (utilisation > 1) return fmt::format("{} never beats {}.", who, rival);
  return fmt::format("{} beats {} above {:.0f}% utilisation.", who, rival, 100 * utilisation);
}

}  // namespace

namespace detail {

std::string in_quotes(std::string_view name) { return fmt::format("\"{}\"", name); }

std::string nodes_text(const Scenario& scenario) {
  std::string text = fmt::format("{} x {}", scenario.cluster.nodes, scenario.cluster.node.name);
  const std::optional<Pool>& prefill = scenario.deployment.prefill;
  if (prefill && prefill->node && prefill->gpus() > 0)
    text += fmt::format(" + {} x {}", purchase_of(scenario).hardware.back().cluster.nodes,
                        prefill->node->name);
  return text;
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

std::string plain_missed_text(const std::vector<SloCheck>& checks) {
  std::vector<std::string> parts;
  parts.reserve(checks.size());
  for (const SloCheck& check : checks) {
    parts.push_back(check.key == "overloaded"
                        ? "the queue keeps growing"
                        : fmt::format("{} is {}, where the {} is {}", limited_text(check.key),
                                      limited_value_text(check.key, check.value),
                                      check.floor ? "least allowed" : "limit",
                                      limited_value_text(check.key, check.limit)));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string gap_text(double usd, double than_usd) {
  const double ratio = than_usd > 0 ? usd / than_usd : 1;
  if (ratio <= kSameCost && ratio >= 1 / kSameCost) return "the same";
  if (ratio >= 2) return fmt::format("{:.1f} times as much", ratio);
  return fmt::format("{:.0f}% {}", 100 * std::abs(ratio - 1), ratio > 1 ? "more" : "less");
}

std::string chance_text(double at_least) {
  return at_least > 0 ? fmt::format("at least {:.3g}%", 100 * at_least) : "under 50%";
}

bool counts_years(const PlanningSettings& planning) {
  return planning.discount_rate > 0 || planning.residual_value_share > 0 ||
         planning.demand_growth_per_year != 0;
}

std::string total_text(const CashFlow& flow, const Scenario& scenario) {
  return fmt::format("{} over {} years{}", dollars(flow.present_usd),
                     figure(scenario.cost.life_years),
                     planning_of(scenario).discount_rate > 0 ? " in today's money" : "");
}

std::vector<std::string> cost_sentences(const Assessment& plan) {
  const Cost& cost = plan.deciding_cost();
  const PlanningSettings planning = planning_of(plan.scenario);
  const bool by_years = plan.at_demand && !plan.at_demand->cash_flow.years.empty();
  std::vector<std::string> sentences{fmt::format(
      "It costs {}{}. {} is {} an hour, or {} for a million output tokens{}.",
      total_text(by_years ? plan.at_demand->cash_flow : CashFlow{.present_usd = cost.tco_usd},
                 plan.scenario),
      cost.capex_usd > 0 ? fmt::format(", with {} paid up front", dollars(cost.capex_usd)) : "",
      counts_years(planning) ? "At today's demand, before discounting and resale, that" : "That",
      dollars(cost.usd_per_hour), dollars(cost.usd_per_million_output_tokens),
      plan.at_demand ? "" : " at its highest load")};
  if (by_years && planning.demand_growth_per_year != 0) {
    const std::vector<CashYear>& years = plan.at_demand->cash_flow.years;
    sentences.push_back(
        fmt::format("That counts demand that {} by {} a year: {} nodes now, and {} in year {}.",
                    planning.demand_growth_per_year > 0 ? "grows" : "falls",
                    percent(std::abs(planning.demand_growth_per_year)), years.front().nodes,
                    years.back().nodes, years.back().year));
  }
  return sentences;
}

std::string other_way_verdict(const CheapestWay& way, const std::string& rented,
                              const Assessment& hardware) {
  const CashFlow& own = hardware.at_demand ? hardware.at_demand->cash_flow : way.cash_flow;
  return fmt::format(
      "{}: at {}, it costs {} than {}.", way.way == Way::kApi ? "Use the API" : "Rent " + rented,
      total_text(way.cash_flow, hardware.scenario),
      fmt::format("{:.0f}% less", std::max(1.0, 100 * (1 - way.cash_flow.level_usd_per_hour /
                                                               own.level_usd_per_hour))),
      hardware.purchase.rented() ? "the best rented hardware" : "the best hardware to own");
}

std::vector<std::string> dearer_way_sentences(const Assessment& plan) {
  if (!plan.at_demand) return {};
  const double own = plan.at_demand->cash_flow.level_usd_per_hour;
  std::vector<std::string> sentences;
  for (const auto& [name, flow] : {std::pair{"Renting it", plan.at_demand->if_rented},
                                   {"The API", plan.at_demand->from_api}}) {
    if (flow && flow->level_usd_per_hour >= own)
      sentences.push_back(
          fmt::format("{} would cost {}.", name, gap_text(flow->level_usd_per_hour, own)));
  }
  if (sentences.size() < 2) return sentences;
  return {sentences[0] + " " + sentences[1]};
}

std::string measurement_sentence(const Assessment& plan) {
  return fmt::format(
      "One real system in ten would be over {} slower than simulated. To narrow that before you "
      "commit, get {}.",
      percent(plan.profile_error), step_doubt(resolve(plan.scenario)).narrowed_by);
}

}  // namespace detail

std::string hardware_text(const Scenario& scenario) {
  const std::string nodes = detail::nodes_text(scenario);
  const bool wired = scenario.cluster.nodes > 1 || nodes.find(" + ") != std::string::npos;
  return wired ? fmt::format("{} on {}", nodes, scenario.cluster.fabric.name) : nodes;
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
  if (const std::optional<Speculation>& drafts = deployment.speculative)
    text += fmt::format(", {} draft token{}", drafts->tokens, drafts->tokens > 1 ? "s" : "");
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
  const char* before = ". The service level (SLO):";
  for (const SloKey& key : slo_keys()) {
    const auto limit = slo.limits.find(key.name);
    if (limit == slo.limits.end()) continue;
    text += fmt::format("{} {} is {} {}", std::exchange(before, ";"), limited_text(key.name),
                        key.floor ? "at least" : "at most",
                        limited_value_text(key.name, limit->second));
  }
  for (const auto& [key, limit] : slo.limits) {
    if (detail::limited_class(key).empty()) continue;
    text += fmt::format("{} {} is at most {}", std::exchange(before, ";"), limited_text(key),
                        time_text(limit));
  }
  return text + ".";
}

std::vector<std::string> break_even_sentences(const Assessment& plan) {
  if (!plan.break_even) return {};
  const BreakEven& even = *plan.break_even;
  std::vector<std::string> sentences{
      fmt::format("Owning costs {} a GPU-hour.", dollars(even.owned_usd_per_gpu_hour))};
  if (even.owning_beats_renting) {
    sentences.push_back(threshold_text(
        "Owning", fmt::format("renting at {}", dollars(even.rent_usd_per_gpu_hour.value_or(0))),
        *even.owning_beats_renting));
  }
  if (even.owning_beats_api)
    sentences.push_back(threshold_text("Owning", "the API", *even.owning_beats_api));
  if (even.renting_beats_api)
    sentences.push_back(threshold_text("Renting all day", "the API", *even.renting_beats_api));
  if (sentences.size() > 1 && plan.at_demand)
    sentences.push_back(fmt::format("Today's demand gives {:.0f}%.{}",
                                    100 * plan.at_demand->utilisation,
                                    detail::counts_years(planning_of(plan.scenario))
                                        ? " These leave out growth, discounting and resale."
                                        : ""));
  return sentences;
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
