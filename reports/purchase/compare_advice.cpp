// The verdict of `moesim compare`.
#include <fmt/format.h>

#include <algorithm>

#include "reports/purchase/phrases.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

using detail::carried_text;
using detail::in_quotes;
using detail::peak_text;
using detail::plain_missed_text;

const Grown* grown_of(const Assessment& plan) {
  return plan.at_demand && plan.at_demand->grown ? &*plan.at_demand->grown : nullptr;
}

// By which plans are ranked.
double ranked_usd(const Assessment& plan) {
  if (!plan.at_demand) return plan.cost.usd_per_million_output_tokens;
  const CashFlow& flow = plan.at_demand->cash_flow;
  return flow.years.empty() ? plan.at_demand->cost.usd_per_hour : flow.level_usd_per_hour;
}

// Such as "grown to 5 x hgx-h100".
std::string growth_text(const Assessment& plan, const Grown& grown) {
  const std::string nodes = detail::nodes_text(grown.scenario);
  return nodes == detail::nodes_text(plan.scenario) ? "with more replicas on the same nodes"
                                                    : "grown to " + nodes;
}

std::string standing_sentence(const Comparison& comparison, const Assessment& plan) {
  const std::string name = in_quotes(plan.name);
  const Demand& demand = comparison.demand;
  if (!plan.runs()) return name + " cannot run; see its layout below.";
  if (!plan.launch.possible) return name + " would not start; see its layout below.";
  if (!plan.meets_slo)
    return fmt::format("{} misses the SLO at any load: {}.", name,
                       plain_missed_text(plan.service.missed));
  if (!plan.broken_limits.empty())
    return fmt::format("{} misses a limit: {}.", name, plain_missed_text(plan.broken_limits));
  const std::string gap = detail::gap_text(
      ranked_usd(plan), ranked_usd(comparison.plans[comparison.decision.favourite.value_or(0)]));
  if (const Grown* grown = grown_of(plan)) {
    const bool enough = plan.max_load.value >= demand.peak;
    return fmt::format(
        "{} {}; {} it would do, and cost {}.", name,
        enough ? "would not survive a failure" : "carries only " + carried_text(demand, plan),
        growth_text(plan, *grown), gap);
  }
  return fmt::format("{} costs {}{}, and carries {}.", name, gap,
                     demand.stated() ? "" : " for a token", carried_text(demand, plan));
}

Advice advise_without_favourite(const Comparison& comparison) {
  Advice advice{"No plan can run.", Tone::kBad};
  if (comparison.decision.nearest) {
    const Assessment& nearest = comparison.plans[*comparison.decision.nearest];
    advice.verdict = fmt::format(
        "No plan meets the SLO{}. {} comes nearest: {}.",
        nearest.meets_slo ? " within the limits" : "", in_quotes(nearest.name),
        plain_missed_text(nearest.meets_slo ? nearest.broken_limits : nearest.service.missed));
  }
  for (std::size_t i = 0; i < comparison.plans.size(); ++i) {
    if (i != comparison.decision.nearest)
      advice.reasons.push_back(standing_sentence(comparison, comparison.plans[i]));
  }
  return advice;
}

std::string choice_verdict(const Comparison& comparison, const Assessment& plan) {
  const Demand& demand = comparison.demand;
  const bool rented = plan.purchase.rented();
  std::vector<std::string> rivals;
  rivals.reserve(comparison.decision.rivals.size());
  for (const std::size_t rival : comparison.decision.rivals)
    rivals.push_back(in_quotes(comparison.plans[rival].name));
  if (!rivals.empty())
    return fmt::format("Too close to call between {} and {}.", in_quotes(plan.name),
                       fmt::join(rivals, " and "));
  if (!demand.stated())
    return fmt::format("{} {}: it has the cheapest tokens within the SLO.", rented ? "Rent" : "Buy",
                       in_quotes(plan.name));
  if (const Grown* grown = grown_of(plan)) {
    return fmt::format("No plan carries {} as it stands. The cheapest way is to {} {}, {}.",
                       peak_text(demand), rented ? "rent" : "buy", in_quotes(plan.name),
                       growth_text(plan, *grown));
  }
  return fmt::format("{} {}: it is the cheapest plan that carries {} within the SLO.",
                     rented ? "Rent" : "Buy", in_quotes(plan.name), peak_text(demand));
}

// The cheapest plan that is safe as it stands.
const Assessment* safe_choice(const Comparison& comparison) {
  const Assessment* safe = nullptr;
  for (const Assessment& plan : comparison.plans) {
    if (!plan.at_demand || !plan.launch.possible || !plan.broken_limits.empty() ||
        grown_of(plan) != nullptr || plan.thin_margin(comparison.demand))
      continue;
    if (safe == nullptr || ranked_usd(plan) < ranked_usd(*safe)) safe = &plan;
  }
  return safe;
}

std::string risk_sentence(const Comparison& comparison, const Assessment& plan) {
  const Demand& demand = comparison.demand;
  std::string text =
      fmt::format("{}{} carries {}", grown_of(plan) != nullptr ? "As it stands, " : "",
                  in_quotes(plan.name), carried_text(demand, plan));
  if (plan.at_demand && plan.at_demand->chance) {
    text += fmt::format(". {} chance of meeting the SLO on real hardware is {}",
                        grown_of(plan) != nullptr ? "Once grown, its" : "Its",
                        detail::chance_text(*plan.at_demand->chance));
  }
  if (!plan.thin_margin(demand)) return text + ".";
  const Assessment* safe = safe_choice(comparison);
  return fmt::format("{}, which is a thin margin. Measure before you commit{}.", text,
                     safe != nullptr ? fmt::format(", or take {}, the cheapest that is safe",
                                                   in_quotes(safe->name))
                                     : "");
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

}  // namespace

Advice advise(const Comparison& comparison) {
  const Decision& decision = comparison.decision;
  if (!decision.favourite) return advise_without_favourite(comparison);
  const Assessment& favourite = comparison.plans[*decision.favourite];
  Advice advice{
      choice_verdict(comparison, favourite),
      decision.winner() && grown_of(favourite) == nullptr ? Tone::kGood : Tone::kDoubtful};
  if (!favourite.launch.possible) {
    advice.verdict += fmt::format(" But it would not start: {}.", favourite.launch.reasons[0]);
    advice.tone = Tone::kDoubtful;
  }
  std::vector<std::string>& reasons = advice.reasons;
  reasons = detail::cost_sentences(favourite);
  const CheapestWay way = cheapest_way(comparison.plans, *decision.favourite);
  if (way.beats_favourite || !decision.winner())
    reasons[0].replace(0, 2, in_quotes(favourite.name));
  if (way.beats_favourite) {
    advice.verdict = detail::other_way_verdict(
        way, "the hardware of " + in_quotes(comparison.plans[way.plan].name), favourite);
    reasons[0] = fmt::format("Of the plans as given, {} is the cheapest. {}",
                             in_quotes(favourite.name), reasons[0]);
  }
  reasons.push_back(risk_sentence(comparison, favourite));
  std::multimap<std::pair<bool, double>, std::string> others;  // the runner-up first
  for (const Assessment& plan : comparison.plans) {
    const bool out = !plan.meets_slo || !plan.launch.possible || !plan.broken_limits.empty();
    if (&plan != &favourite)
      others.emplace(std::pair{out, ranked_usd(plan)}, standing_sentence(comparison, plan));
  }
  for (const auto& [rank, sentence] : others) reasons.push_back(sentence);
  std::ranges::copy(detail::dearer_way_sentences(favourite), std::back_inserter(reasons));
  if (std::ranges::any_of(comparison.plans, [&](const Assessment& plan) {
        return plan.scenario.model.name != favourite.scenario.model.name;
      }))
    reasons.emplace_back(
        "The plans serve different models. That their answers are equally good is your "
        "assumption.");
  if (favourite.thin_margin(comparison.demand))
    advice.details.push_back(detail::measurement_sentence(favourite));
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

}  // namespace moesim
