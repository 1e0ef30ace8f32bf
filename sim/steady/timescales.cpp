#include "sim/steady/timescales.hpp"

#include <algorithm>
#include <cmath>

#include "workloads/endless.hpp"

namespace moesim::detail {
namespace {

// Judgements, checked by the property tests. A system has filled after this many lifetimes of what
// it holds; and a rank has met 95% of n equally likely prefixes after 3 n requests.
constexpr double kLifetimesToFill = 1.5;
constexpr double kVisitsToWarm = 3;
// A rough trial looks at a window of about one reply, where others look at four.
constexpr double kRoughMemory = 0.25;
// A filled start counts if it guessed the length of a session this well.
constexpr double kGoodGuess = 0.1;

Timescale session_timescale(const SessionShape& sessions, const Pace& pace, bool filled) {
  const double lifetime_s = sessions.lifetime_s(pace.e2e_s);
  const double guess_s = sessions.lifetime_s(in_seconds(kAssumedTokenTime) * pace.output_tokens);
  const bool begun_right = filled && std::abs(guess_s - lifetime_s) < kGoodGuess * lifetime_s;
  const double warm_up_s =
      begun_right ? 3 * lifetime_s / sessions.weighted_turns : kLifetimesToFill * lifetime_s;
  return {"a session", warm_up_s, lifetime_s};
}

// Each rank must meet each shared prefix, or as many as it has room for.
double requests_to_warm_cache(const Scenario& scenario, const Pace& pace) {
  if (!scenario.deployment.prefix_cache) return 0;
  const std::vector<RequestClass> classes = scenario.workload.all_classes();
  double shares = 0;
  for (const RequestClass& each : classes) shares += each.share;
  double prefixes = 0;
  for (const RequestClass& each : classes) {
    constexpr double kNegligibleShare = 0.05;
    if (each.system_prompt_tokens == 0 || each.share < kNegligibleShare * shares) continue;
    const double held =
        std::min<double>(each.system_prompts, pace.kv_tokens / each.system_prompt_tokens);
    prefixes = std::max(prefixes, held * shares / each.share);
  }
  return kVisitsToWarm * prefixes * pace.ranks;
}

void add_events(const Scenario& scenario, std::vector<Timescale>& all) {
  const double noticed_s = scenario.faults.heartbeat_timeout_s.value_or(0);
  for (const Fault& fault : scenario.faults.events) {
    const double lasts_s = fault.duration_s.value_or(noticed_s);
    const double cycle_s = fault.mean_interval_s ? *fault.mean_interval_s + lasts_s : 0;
    all.push_back({fault.mean_interval_s ? "a recurring fault" : "a fault",
                   fault.at_s + std::max(lasts_s, cycle_s), cycle_s, true});
  }
  for (const MixChange& change : scenario.workload.mix_changes)
    all.push_back({"a change of mix", change.at_s, 0, true});
}

}  // namespace

SessionShape session_shape(const Workload& workload) {
  constexpr int kDraws = 500;
  double weight = 0;
  double turns = 0;
  double squares = 0;
  double think_s = 0;
  Rng rng = Seed(0).stream("session shape");
  for (const RequestClass& each : workload.all_classes()) {
    for (int draw = 0; draw < kDraws; ++draw) {
      const double own = each.conversation ? each.conversation->turns.draw_count(rng) : 1;
      const double pause_s = each.conversation ? each.conversation->think_time_s.draw(rng) : 0;
      const double forked = each.conversation ? sub_agent_requests_per_turn(*each.conversation) : 0;
      const double count = own * (1 + forked);
      weight += each.share;
      turns += each.share * count;
      squares += each.share * count * count;
      think_s += each.share * count * (count - 1) * pause_s;
    }
  }
  return {turns / weight, std::max(0.0, squares * weight / (turns * turns) - 1), squares / turns,
          think_s / turns, !workload.trace.empty() || has_sub_agents(workload)};
}

std::vector<Timescale> timescales(const Scenario& scenario, const SessionShape& sessions,
                                  const Pace& pace, bool filled) {
  std::vector<Timescale> all;
  add_events(scenario, all);
  if (const auto& rebalance = scenario.placement.rebalance) {
    const double interval_s = rebalance->interval_steps * pace.step_s;
    all.push_back({"a rebalance", interval_s, interval_s, true});
  }
  for (const auto& each : pools_of(scenario.deployment)) {
    const std::optional<Autoscaling>& scaling = each.pool->autoscaling;
    if (!scaling) continue;
    const double start_s = scaling->node_delay_s + scaling->start_up_s;
    if (scaling->schedule.empty()) {
      const double swing_s = scaling->scale_down_after_s + start_s;
      all.push_back({"autoscaling", swing_s, swing_s, true});
    } else if (scaling->schedule.size() > 1) {
      all.push_back({"autoscaling", scaling->schedule.back().at_s + start_s,
                     scaling->period_s.value_or(0), true});
    }
  }
  if (const auto& steps = scenario.routing.progressive_sparsity_steps)
    all.push_back({"progressive sparsity", *steps * pace.step_s, 0, true});
  std::erase_if(all, [&](const Timescale& each) { return each.warm_up_s > pace.horizon_s; });

  // A closed loop's clients all begin at once, which makes their first requests the slowest.
  all.push_back({"a reply", kLifetimesToFill * pace.reply_s,
                 pace.reply_s * (scenario.deployment.rough ? kRoughMemory : 1),
                 scenario.workload.concurrency || scenario.deployment.cold_start});
  if (sessions.turns > 1) all.push_back(session_timescale(sessions, pace, filled));
  if (const double requests = requests_to_warm_cache(scenario, pace); requests > 0)
    all.push_back({"the prefix cache", requests / pace.requests_per_s, 0, true});
  if (pace.trace_s > 0) all.push_back({"the trace", pace.trace_s, pace.trace_s, true});
  return all;
}

bool has_one_off_events(const Scenario& scenario) {
  return scenario.deployment.cold_start || !scenario.workload.mix_changes.empty() ||
         std::ranges::any_of(scenario.faults.events,
                             [](const Fault& fault) { return !fault.mean_interval_s; });
}

}  // namespace moesim::detail
