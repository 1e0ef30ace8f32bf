#include "planning/frontier.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "planning/alternatives.hpp"
#include "planning/compare.hpp"
#include "planning/search/envelope.hpp"
#include "planning/search/offers.hpp"
#include "sim/evidence/uncertainty.hpp"
#include "sim/intervals.hpp"

namespace moesim {
namespace {

constexpr std::size_t kWantedPoints = 13;
constexpr int kMostTargets = 60;
constexpr int kMostSimulations = 30;

Scenario as_closed_loop(Scenario scenario) {
  Workload& workload = scenario.workload;
  workload.rate_per_s.reset();
  workload.daily_cycle.reset();
  workload.duration_s.reset();
  workload.requests.reset();
  workload.concurrency = 1;
  return scenario;
}

FrontierPoint point_of(Scenario scenario, Trial trial) {
  Result& result = trial.result;
  add_intervals(result);
  const auto bracket = [&](const char* key, double value) {
    const Interval& ends = result.intervals.at(key);
    return Bracket{value, ends.low, ends.high};
  };
  const int gpus = detail::gpus_in_use(result.scenario.deployment);
  const Bracket tpot = bracket("latency_ms.tpot.mean", result.latency_ms.tpot.mean);
  const Bracket tokens =
      bracket("throughput.output_tokens_per_s", result.throughput.output_tokens_per_s);
  return {std::move(scenario),
          gpus,
          {1e3 / tpot.value, 1e3 / tpot.high, 1e3 / tpot.low},
          {tokens.value / gpus, tokens.low / gpus, tokens.high / gpus},
          bracket("cost.usd_per_million_output_tokens", result.cost.usd_per_million_output_tokens),
          result.latency_ms,
          std::ranges::none_of(result.slo.checks,
                               [](const SloCheck& check) { return !check.met && !check.floor; })};
}

// TPOT then says little of the speed that a user sees.
bool mostly_queues(const Latencies& ms) {
  constexpr double kTimesThePrompt = 5;
  return ms.queue.mean > ms.e2e.mean / 2 &&
         ms.queue.mean > kTimesThePrompt * (ms.ttft.mean - ms.queue.mean);
}

// Those that no other is both faster and more efficient than, the fastest first.
std::vector<FrontierPoint> undominated(std::vector<FrontierPoint> points) {
  std::ranges::stable_sort(points, std::greater{},
                           [](const FrontierPoint& each) { return each.user_tokens_per_s.value; });
  std::vector<FrontierPoint> kept;
  for (FrontierPoint& point : points) {
    if (kept.empty() ||
        point.output_tokens_per_s_per_gpu.value > kept.back().output_tokens_per_s_per_gpu.value)
      kept.push_back(std::move(point));
  }
  return kept;
}

// The points of one curve give the same warnings with other figures, so the first of each stands.
void add_new_kinds(const Warnings& more, Warnings& warnings) {
  constexpr std::size_t kTellingLetters = 24;
  const auto kind_of = [](std::string warning) {
    std::erase_if(warning, [](char letter) { return letter >= '0' && letter <= '9'; });
    return warning.substr(0, kTellingLetters);
  };
  for (const std::string& warning : more) {
    if (std::ranges::count(warnings, kind_of(warning), kind_of) == 0) warnings.push_back(warning);
  }
}

FrontierCurve curve_of(Trials& trials, const Scenario& offer, Warnings& warnings) {
  FrontierCurve curve{offer.cluster.node};
  detail::Envelope envelope(offer, trials.demand());
  std::set<std::string> tried;
  for (int target = 0; target < kMostTargets && std::ssize(tried) < kMostSimulations &&
                       curve.points.size() < kWantedPoints;
       ++target) {
    const std::optional<detail::Envelope::Choice> choice = envelope.next();
    if (!choice) break;
    Scenario scenario = envelope.scenario_of(*choice);
    if (!tried.insert(to_json_text(scenario.deployment) + std::to_string(choice->clients)).second)
      continue;
    try {
      Trial trial = trials.run(detail::roughly(scenario), choice->clients);
      envelope.learn_from(*choice, trial.result);
      if (trial.result.requests.completed == 0 ||
          trial.result.requests.rejected > trial.result.requests.cancelled) {
        curve.problem = "every layout that was tried turns requests away";
        continue;
      }
      if (mostly_queues(trial.result.latency_ms)) continue;
      add_new_kinds(trial.result.warnings, warnings);
      curve.points.push_back(point_of(std::move(scenario), std::move(trial)));
      curve.points = undominated(std::move(curve.points));
    } catch (const InputError& error) {  // a setting of the scenario rules this layout out
      curve.problem = error.what();
      envelope.rule_out(*choice);
    }
  }
  if (curve.problem.empty()) curve.problem = envelope.why_nothing_runs();
  if (!curve.points.empty()) curve.problem.clear();
  for (FrontierPoint& point : curve.points) {
    point.scenario.name =
        fmt::format("{} at {:.0f} tokens/s a user", curve.node.name, point.user_tokens_per_s.value);
    point.roundings = detail::roundings_of(point.scenario);
    const Scenario resolved = resolve(point.scenario);
    point.launches = launch_commands(resolved, warnings);
    point.unmeasured_layout = detail::layout_is_unmeasured(resolved);
  }
  return curve;
}

}  // namespace

Frontier find_frontier(const Scenario& scenario, const Progress& progress) {
  check_apart_from_layout(scenario);
  Scenario closed = as_closed_loop(scenario);
  const bool listed = !planning_of(scenario).nodes.empty();
  std::vector<Scenario> offers = scenarios_on_offer(closed);
  if (!listed) offers.resize(1);
  Frontier frontier{scenario.model.name, survey_demand(closed), scenario.slo};
  scenario.require(scenario.deployment.phase != Phase::kPrefill, "deployment.phase",
                   R"(a prefill pool alone gives no TPOT to draw; set it to "both")");
  scenario.require(frontier.demand.output_tokens.p50 > 1, "workload.output_tokens",
                   "replies of one token have no TPOT to draw; give longer ones");
  Trials trials(frontier.demand, progress, static_cast<int>(offers.size() * kWantedPoints * 3 / 2));
  frontier.curves.resize(offers.size());
  std::vector<Warnings> warnings(offers.size());
  for_each_index(offers.size(), [&](std::size_t i) {
    frontier.curves[i] = curve_of(trials, offers[i], warnings[i]);
  });
  scenario.require(
      std::ranges::any_of(frontier.curves,
                          [](const FrontierCurve& curve) { return curve.problem.empty(); }),
      "planning", frontier.curves[0].problem);
  for (const Warnings& some : warnings) {
    for (const std::string& warning : some) warn_once(frontier.warnings, warning);
  }
  frontier.simulations = trials.simulations();
  return frontier;
}

void describe(Fields& fields, FrontierPoint& point) {
  const std::array figures{
      std::pair{Key{"user_tokens_per_s", "1 / mean TPOT"}, &point.user_tokens_per_s},
      std::pair{Key{"output_tokens_per_s_per_gpu", "Over the GPUs of every pool"},
                &point.output_tokens_per_s_per_gpu},
      std::pair{Key{"usd_per_million_output_tokens", "For those GPUs, at this load all day"},
                &point.usd_per_million_output_tokens}};
  for (const auto& [key, figure] : figures) fields.number(key, figure->value);
  fields.group({"intervals", "Where four in five real systems would be"}, [&](Fields& intervals) {
    for (const auto& figure : figures) {
      intervals.group(figure.first, [&](Fields& ends) {
        ends.number({"low", "The least"}, figure.second->low);
        ends.number({"high", "The most"}, figure.second->high);
      });
    }
  });
  fields.integer({"concurrency", "Users at once"}, point.scenario.workload.concurrency);
  fields.integer({"gpus", "Of every pool"}, point.gpus);
  fields.group({"latency_ms", "As in a run's result"}, [&](Fields& latency) {
    latency.object({"ttft", "To the first token"}, point.latency_ms.ttft);
    latency.object({"tpot", "For each further token"}, point.latency_ms.tpot);
  });
  fields.flag({"meets_slo", "As simulated, leaving aside a floor on throughput"}, point.meets_slo);
  fields.texts({"roundings", "Choices that can change the model's answers"}, point.roundings);
  fields.flag({"unmeasured_layout", "No measured run has this kind of layout on such GPUs"},
              point.unmeasured_layout);
  fields.list({"launch", "One command for each pool"}, point.launches);
  fields.object({"scenario", "Whose steady state these figures are"}, point.scenario);
}

void describe(Fields& fields, FrontierCurve& curve) {
  fields.text({"node", "The node type"}, curve.node.name);
  fields.list({"points", "From one user alone to saturation"}, curve.points);
  if (curve.points.empty()) fields.text({"error", "Why there are none"}, curve.problem);
}

std::string frontier_json(Frontier frontier) {
  Json document{{"format_version", kFormatVersion}};
  document.update(write_fields([&](Fields& fields) {
    fields.list({"curves", "One for each node type"}, frontier.curves);
    fields.integer({"simulations", "Runs that this took"}, frontier.simulations);
    fields.texts({"warnings", "What to doubt"}, frontier.warnings);
  }));
  return json_text(document);
}

}  // namespace moesim
