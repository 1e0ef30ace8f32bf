// The verdict of `moesim plan`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "planning/search/offers.hpp"
#include "planning/search/space.hpp"
#include "reports/purchase/phrases.hpp"
#include "reports/purchase/sizing_advice.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

// Such as "7 x hgx-b200, for 12% more".
std::string offer_text(const Contender& other, const Cheapest& cheapest) {
  const Contender& winner = cheapest.by_node[0];
  const std::string nodes = detail::nodes_text(other.scenario);
  const std::string gap =
      detail::gap_text(other.cash_flow.present_usd, winner.cash_flow.present_usd);
  if (nodes != detail::nodes_text(winner.scenario)) return fmt::format("{}, for {}", nodes, gap);
  return gap == "the same" ? "the same nodes set up differently, at no more cost"
                           : fmt::format("the same nodes on a faster network, for {}", gap);
}

std::string certainty_sentence(const Cheapest& cheapest, const Assessment& best) {
  const double chance =
      best.at_demand ? best.at_demand->chance.value_or(cheapest.confidence) : cheapest.confidence;
  std::string text = fmt::format(
      "Its chance of meeting the SLO on real hardware is {}{}.", detail::chance_text(chance),
      planning_of(best.scenario).survive_node_failure ? ", even with one server down" : "");
  for (const Contender& surer : cheapest.surer)
    text += fmt::format(" A chance of {:.0f}% takes {}.", 100 * surer.confidence,
                        offer_text(surer, cheapest));
  if (cheapest.surer.empty() && chance < kSafeChance && !cheapest.interrupted)
    text += " No safer plan was found on these nodes.";
  return text;
}

std::string runner_up_sentence(const Cheapest& cheapest) {
  // To the nearest twentieth, and never certain: it rests on the intervals.
  const double chance =
      std::clamp(std::round(20 * cheapest.chance_cheapest.value_or(1)) * 5, 5.0, 95.0);
  return fmt::format(
      "The runner-up is {}. The chance that the first choice is really the cheapest is about "
      "{:.0f}%.",
      offer_text(cheapest.by_node[1], cheapest), chance);
}

std::string rounding_sentence(const Cheapest& cheapest) {
  std::string text = fmt::format(
      "It stores the model with fewer bits, which can change its answers ({}). Check their quality "
      "first.",
      fmt::join(cheapest.roundings, "; "));
  if (cheapest.unrounded)
    text += fmt::format(" Without that, the cheapest is {}.",
                        offer_text(*cheapest.unrounded, cheapest));
  return text;
}

Advice advise_without_winner(const Cheapest& cheapest) {
  if (cheapest.interrupted)
    return {"STOPPED EARLY, before any plan was found to meet the SLO.", Tone::kDoubtful};
  const bool handicapped = cheapest.confidence > 0.5;
  Advice advice{
      fmt::format(
          "Nothing that was searched meets the SLO at {}{}.", detail::peak_text(cheapest.demand),
          handicapped ? fmt::format(" with a chance of {}", percent(cheapest.confidence)) : ""),
      Tone::kBad};
  if (cheapest.nearest) {
    advice.reasons.push_back(
        fmt::format("{} comes nearest{}: {}.", detail::nodes_text(*cheapest.nearest),
                    handicapped ? ". With the safety margin for that chance" : "",
                    detail::plain_missed_text(cheapest.missed)));
    advice.details.push_back(fmt::format("Its layout is {}.", full_layout_text(*cheapest.nearest)));
  }
  advice.reasons.emplace_back(cheapest.clusters_over_limits > 0
                                  ? "Loosen the SLO, or allow a larger budget or more power."
                                  : "Loosen the SLO, or allow more GPUs or other kinds.");
  advice.details.emplace_back(
      "The limits of the search are under \"planning\": max_gpus, nodes, weight_dtypes, confidence "
      "and the budgets.");
  return advice;
}

std::vector<std::string> winner_details(const Cheapest& cheapest, const Assessment& best) {
  std::vector<std::string> details{
      fmt::format("Run {} as {}.", hardware_text(best.scenario), full_layout_text(best.scenario))};
  details.push_back(cheapest.interrupted ? "Its highest load was not searched for, so the peak "
                                           "stands for it; moesim compare best.json finds it."
                                         : fmt::format("It carries up to {}. Its bottleneck is {}.",
                                                       detail::carried_text(cheapest.demand, best),
                                                       bottleneck_text(best.bottleneck)));
  if (const std::optional<Speculation>& drafts = best.scenario.deployment.speculative) {
    details.push_back(
        fmt::format("Its speculative decoding is taken to yield {} tokens a step. It does not "
                    "change the answers, but that figure depends on the traffic: measure it, and "
                    "set planning.acceptance_lengths.",
                    figure(detail::acceptance_length(*drafts))));
  }
  if (best.thin_margin(cheapest.demand)) details.push_back(detail::measurement_sentence(best));
  return details;
}

}  // namespace

Advice advise(const Cheapest& cheapest) {
  if (!cheapest.best) return advise_without_winner(cheapest);
  const Assessment& best = *cheapest.best;
  const std::string hardware =
      fmt::format("{} ({} GPU{})", detail::nodes_text(best.scenario), best.purchase.gpus(),
                  best.purchase.gpus() > 1 ? "s" : "");
  const std::string peak = detail::peak_text(cheapest.demand);
  Advice advice{fmt::format("{} {}: the cheapest found that carries {} within the SLO.",
                            best.purchase.rented() ? "Rent" : "Buy", hardware, peak),
                Tone::kGood, detail::cost_sentences(best), winner_details(cheapest, best)};
  std::vector<std::string>& reasons = advice.reasons;
  if (cheapest.interrupted) {
    advice.verdict = fmt::format(
        "STOPPED EARLY: the cheapest so far that carries {} within the SLO is {}.", peak, hardware);
    advice.tone = Tone::kDoubtful;
    return advice;
  }
  if (cheapest.way.beats_favourite) {
    advice.verdict = detail::other_way_verdict(
        cheapest.way, detail::nodes_text(cheapest.by_node[cheapest.way.plan].scenario), best);
    reasons[0] = fmt::format("That hardware is {}. {}", hardware, reasons[0]);
  }
  if (cheapest.by_host_memory.size() > 1) reasons.push_back(detail::host_memory_sentence(cheapest));
  if (cheapest.elastic) detail::advise_mix(*cheapest.elastic, advice);
  reasons.push_back(certainty_sentence(cheapest, best));
  if (cheapest.unmeasured_layout) {
    reasons.emplace_back(
        "No measured run spreads a model over such GPUs in this way, so the risk is greater than "
        "that. Benchmark it before you commit.");
    advice.tone = Tone::kDoubtful;
  }
  if (!cheapest.roundings.empty()) reasons.push_back(rounding_sentence(cheapest));
  if (cheapest.by_node.size() > 1) reasons.push_back(runner_up_sentence(cheapest));
  std::ranges::copy(detail::dearer_way_sentences(best), std::back_inserter(reasons));
  return advice;
}

std::string search_sentence(const Cheapest& cheapest) {
  const SearchTally& tally = cheapest.tally;
  std::string text = fmt::format(
      "Of {} replica designs that were looked at, {} did not fit in memory, {} would not start, {} "
      "were too slow even for one "
      "request, {} were estimated to need dearer hardware, and {} were simulated.",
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
  if (cheapest.best && !cheapest.nodes_without.empty())
    text += fmt::format(" Nothing met the SLO on {}.", fmt::join(cheapest.nodes_without, ", "));
  if (!cheapest.nodes_passed_over.empty()) {
    text += fmt::format(
        " Nothing cheaper looked likely on {}; list one in planning.nodes to have its best plan "
        "found.",
        fmt::join(cheapest.nodes_passed_over, ", "));
  }
  return text;
}

}  // namespace moesim
