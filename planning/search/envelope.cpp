#include "planning/search/envelope.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace moesim::detail {
namespace {

// A prefill pool that is busier than this lets TTFT grow long; an assumption.
constexpr double kPrefillUse = 0.9;
// A deployment must be this much more efficient for each doubling of its GPUs to be preferred.
constexpr double kWorthDoubling = 1.03;
constexpr int kMostPoolReplicas = 16;
constexpr double kNearlySaturated = 0.97;
constexpr double kPointNoise = 0.03;

// The estimate then has no limits to weigh, and only the node's own fabric unless some are listed.
Scenario without_limits(Scenario scenario) {
  scenario.slo = {};
  PlanningSettings& planning = scenario.planning ? *scenario.planning : scenario.planning.emplace();
  const std::string& own = scenario.cluster.node.fabric;
  if (planning.fabrics.empty())
    planning.fabrics = {
        {own.empty() ? scenario.cluster.fabric : fabric_catalog().load<Fabric>(own)}};
  return scenario;
}

double speed_of(const Design& design) { return std::exp(design.speed.mean); }

// Of one replica.
std::optional<Envelope::Choice> alone_at(Design& design, double tpot_ms) {
  const double speed = speed_of(design);
  const std::optional<LoadPoint> point = design.curve.at_tpot(tpot_ms * speed);
  if (!point) return {};
  return Envelope::Choice{.main = &design,
                          .clients = std::max(1, static_cast<int>(std::lround(point->clients))),
                          .tpot_ms = point->tpot_ms / speed,
                          .rate_per_gpu = point->requests_per_s * speed / design.gpus()};
}

double prefill_rate(const Design& design) {
  return design.curve.points.back().requests_per_s * speed_of(design);
}

double worth_of(const Envelope::Choice& choice) {
  const int gpus =
      choice.replicas * choice.main->gpus() +
      (choice.prefill != nullptr ? choice.prefill_replicas * choice.prefill->gpus() : 0);
  return choice.rate_per_gpu / std::pow(kWorthDoubling, std::log2(gpus));
}

void keep_worthier(std::optional<Envelope::Choice>& best,
                   const std::optional<Envelope::Choice>& other) {
  if (other && (!best || worth_of(*other) > worth_of(*best))) best = other;
}

}  // namespace

Envelope::Envelope(const Scenario& scenario, const Demand& demand)
    : slo_(scenario.slo),
      sessions_(session_shape(scenario.workload)),
      most_gpus_(planning_of(scenario).max_gpus),
      designs_(without_limits(scenario), demand, LayoutSpace::Precisions::kSearched) {
  designs_.seed(most_gpus_, DesignSet::Breadth::kAllEngines);
}

std::optional<Envelope::Choice> Envelope::fastest() {
  const Phase phase = designs_.base().deployment.phase;
  const auto merit = [&](const Design& design) {
    if (design.phase() != phase || ruled_out_.contains(&design)) return -HUGE_VAL;
    return speed_of(design) / design.curve.points[0].tpot_ms /
           std::pow(kWorthDoubling, std::log2(design.gpus()));
  };
  designs_.climb(merit, 1);
  const auto best = std::ranges::max_element(designs_.designs(), {}, merit);
  if (best == designs_.designs().end() || !std::isfinite(merit(*best))) return {};
  const LoadPoint& alone = best->curve.points[0];
  return Choice{.main = &*best,
                .tpot_ms = alone.tpot_ms / speed_of(*best),
                .rate_per_gpu = alone.requests_per_s / best->gpus()};
}

// In the ratio of replicas that leaves least of either pool idle.
std::optional<Envelope::Choice> Envelope::with_prefill_pool(Choice decode) {
  const Design& main = *decode.main;
  const std::pair taken{main.stack.drafts, main.replica.storing.redundant_experts};
  const double rate = decode.rate_per_gpu * main.gpus();
  std::optional<Choice> best;
  for (Design& prefill : designs_.designs()) {
    if (prefill.phase() != Phase::kPrefill || !main.goes_with(prefill) ||
        prefill.misfits.contains(taken))
      continue;
    const double each = prefill_rate(prefill) * kPrefillUse;
    for (int replicas = 1; replicas <= kMostPoolReplicas; ++replicas) {
      const int prefill_replicas = static_cast<int>(std::ceil(replicas * rate / each));
      const int gpus = replicas * main.gpus() + prefill_replicas * prefill.gpus();
      if (gpus > most_gpus_) break;
      const double in_prefill =
          prefill.curve.at({replicas * rate / prefill_replicas / speed_of(prefill)}).clients *
          prefill_replicas;
      keep_worthier(best, Choice{decode.main, replicas, &prefill, prefill_replicas,
                                 decode.clients * replicas + static_cast<int>(in_prefill),
                                 decode.tpot_ms, replicas * rate / gpus});
      if (prefill_replicas > 4) break;  // little is lost to rounding by now
    }
  }
  return best;
}

std::optional<Envelope::Choice> Envelope::believed_best_at(double tpot_ms) {
  const Phase whole = designs_.base().deployment.phase;
  std::optional<Choice> best;
  std::multimap<double, Choice, std::greater<>> decoders;
  for (Design& design : designs_.designs()) {
    if (design.phase() == Phase::kPrefill || ruled_out_.contains(&design)) continue;
    const std::optional<Choice> alone = alone_at(design, tpot_ms);
    if (design.phase() == whole) {
      keep_worthier(best, alone);
    } else if (alone) {
      decoders.emplace(worth_of(*alone), *alone);
    }
  }
  for (const auto& [worth, decode] : decoders) {
    if (best && worth <= worth_of(*best)) break;  // a prefill pool only adds GPUs
    keep_worthier(best, with_prefill_pool(decode));
  }
  return best;
}

std::optional<Envelope::Choice> Envelope::best_at(double tpot_ms) {
  designs_.climb(
      [&](const Design& design) {
        if (design.phase() == Phase::kPrefill) return prefill_rate(design) / design.gpus();
        const std::optional<LoadPoint> point = design.curve.at_tpot(tpot_ms * speed_of(design));
        return point ? point->requests_per_s * speed_of(design) / design.gpus() /
                           std::pow(kWorthDoubling, std::log2(design.gpus()))
                     : -HUGE_VAL;
      },
      1);
  for (;;) {
    const std::optional<Choice> best = believed_best_at(tpot_ms);
    if (!best || best->prefill == nullptr || designs_.runs_beside(*best->prefill, *best->main))
      return best;
  }
}

// The least TPOT at which nearly the greatest efficiency is believed to be reached.
double Envelope::saturation_ms() {
  constexpr double kStep = 1.15;
  const std::optional<Choice> most = best_at(INFINITY);
  double ms = most ? most->tpot_ms : 0;
  while (most) {
    const std::optional<Choice> faster = believed_best_at(ms / kStep);
    if (!faster || faster->rate_per_gpu < kNearlySaturated * most->rate_per_gpu) break;
    ms /= kStep;
  }
  return ms;
}

// As on a chart with a logarithmic axis for speed.
double Envelope::widest_gap_ms() const {
  const double width = std::log(targets_.rbegin()->first / targets_.begin()->first);
  const double height = targets_.rbegin()->second;
  double widest = 0;
  double middle_ms = targets_.begin()->first * 2;
  for (auto low = targets_.begin(), high = std::next(low); high != targets_.end(); low = high++) {
    const double across = std::log(high->first / low->first) / width;
    // A step up between two designs stays one, however closely it is approached.
    const double gap =
        std::hypot(across, std::min(3 * across, std::abs(high->second - low->second) / height));
    if (gap > widest)
      std::tie(widest, middle_ms) = std::pair{gap, std::sqrt(low->first * high->first)};
  }
  return middle_ms;
}

std::optional<Envelope::Choice> Envelope::next() {
  constexpr double kTailOverMean = 1.2;
  if (targets_.empty()) {
    const std::optional<Choice> alone = fastest();
    if (alone) targets_[alone->tpot_ms] = alone->rate_per_gpu;
    return alone;
  }
  double ms = targets_.size() == 1 ? saturation_ms() : widest_gap_ms();
  for (const auto& [key, limit] : slo_.limits) {
    const double within = limit / kTailOverMean;
    if (targets_.size() == 2 && key.starts_with("tpot") && within > targets_.begin()->first &&
        within < targets_.rbegin()->first)
      ms = within;
  }
  std::optional<Choice> best = best_at(ms);
  if (!best) best = fastest();
  targets_[ms] = best ? best->rate_per_gpu : 0;
  if (best && sessions_.turns > 1) {  // users who are thinking keep their places
    const double reply_s = best->tpot_ms / 1e3 * designs_.demand().output_tokens.mean;
    best->clients = static_cast<int>(std::lround(best->clients * sessions_.lifetime_s(reply_s) /
                                                 (sessions_.weighted_turns * reply_s)));
  }
  return best;
}

Scenario Envelope::scenario_of(const Choice& choice) {
  Scenario scenario =
      designs_.scenario_of(*choice.main, choice.replicas, choice.prefill, choice.prefill_replicas);
  scenario.slo = slo_;
  scenario.planning.reset();
  scenario.workload.concurrency = choice.clients;
  return scenario;
}

void Envelope::learn_from(const Choice& choice, const Result& result) {
  constexpr double kLongQueue = 0.1;  // of a request's time
  const Latencies& ms = result.latency_ms;
  if (result.requests.rejected > result.requests.cancelled || ms.tpot.mean <= 0)
    return rule_out(choice);
  const double rate = result.throughput.requests_per_s;
  const double running = choice.prefill != nullptr
                             ? result.throughput.output_tokens_per_s * ms.tpot.mean / 1e3
                             : rate * ms.e2e.mean / 1e3;
  const LoadPoint estimated = choice.main->curve.at({running / choice.replicas, true});
  if (running < 0.9) return;  // the curve begins at one request
  // Throughput also shows what TPOT does not: time in a queue.
  const double speed = std::min(
      estimated.tpot_ms / ms.tpot.mean,
      choice.prefill != nullptr ? HUGE_VAL : rate / choice.replicas / estimated.requests_per_s);
  designs_.observe(*choice.main, std::log(speed), kPointNoise);
  if (choice.prefill != nullptr && ms.queue.mean > kLongQueue * ms.e2e.mean) {
    designs_.observe(*choice.prefill,
                     std::log(rate / choice.prefill_replicas /
                              choice.prefill->curve.points.back().requests_per_s),
                     kPointNoise);
  }
}

std::string Envelope::why_nothing_runs() const {
  if (!designs_.refusal().empty())
    return "no layout that fits would start. For one, " + designs_.refusal();
  return fmt::format(
      "no replica of up to {} GPUs can hold {}; raise max_gpus, or allow a smaller weight_dtype",
      most_gpus_, designs_.base().model.name);
}

}  // namespace moesim::detail
