// A replica's load curve, by queueing formulas. Each point takes the arrivals in one step as given.
// The batch then follows by Little's law, the step's time from the batch, and the rate from both.
#include <algorithm>
#include <cmath>

#include "planning/search/estimate.hpp"

namespace moesim {
namespace {

// The statistic that a limit such as "ttft_p95_ms" is on.
struct Statistic {
  double Summary::*length;  // of the request that decides it
  double share_above;
  double deviations;  // above the mean, in a normal distribution
};

Statistic statistic_of(std::string_view key) {
  if (key.ends_with("_mean_ms")) return {&Summary::mean, 0.37, 0};
  if (key.ends_with("_p50_ms")) return {&Summary::p50, 0.5, 0};
  if (key.ends_with("_p95_ms")) return {&Summary::p95, 0.05, 1.64};
  if (key.ends_with("_p99_ms")) return {&Summary::p99, 0.01, 2.33};
  return {&Summary::max, 0.001, 3.1};
}

// About the standard deviation over the mean, for lengths that are roughly lognormal.
double spread_of(const Summary& lengths) {
  return std::max(0.0, lengths.p95 / lengths.mean - 1) / 1.8;
}

}  // namespace

class ReplicaEstimate::Queueing {
 public:
  explicit Queueing(const ReplicaEstimate& replica)
      : of_(replica),
        demand_(*replica.demand_),
        length_(demand_.uncached_tokens.mean),
        reply_steps_(of_.decodes_
                         ? std::max(0.0, demand_.output_tokens.mean - 1) / of_.tokens_per_step_
                         : 0),
        // Long replies hold their seats longest.
        context_(demand_.input_tokens.mean +
                 demand_.output_tokens.mean * (1 + std::pow(spread_of(demand_.output_tokens), 2)) /
                     2) {
    if (!of_.prefills_) return;
    const double budget = of_.batch_tokens_;
    full_step_ = (*of_.curve_)({0, context_, budget, budget * of_.dp_, length_});
    for (const auto& [key, limit] : of_.scenario_->slo.limits) {
      if (key.starts_with("ttft") || key.starts_with("e2e"))
        alone_[key] = of_.prompt_time({}, demand_.uncached_tokens.*statistic_of(key).length, 1);
    }
  }

  // In a step of the whole replica.
  double least_arrivals() const {
    return reply_steps_ > 0 ? 1 / reply_steps_ / of_.microbatches_ : 0.02;
  }

  double most_arrivals() const {
    double seats = of_.most_decoders_ * of_.dp_;
    // Poisson arrivals need seats for their peaks.
    if (demand_.kind != Demand::Kind::kClients)
      seats = std::max(seats / 2, seats - std::sqrt(seats));
    const double prompt = of_.prefills_ && !(of_.prompts_run_alone_ && of_.decodes_) ? length_ : 0;
    const double decodes = of_.budgets_decodes_ ? reply_steps_ * of_.decode_tokens_ : 0;
    return std::min(seats / std::max(reply_steps_, 1.0),
                    of_.batch_tokens_ * of_.dp_ / std::max(prompt + decodes, 1.0));
  }

  detail::LoadPoint point(double arrivals) const {
    const Steps steps = steps_with(arrivals);
    const double rate = arrivals * of_.microbatches_ / in_seconds(steps.mean);
    const Seconds token = of_.decodes_ ? steps.mean / of_.tokens_per_step_ : Seconds{};
    const Seconds wait = mean_wait(rate, steps);
    const Seconds reply = token * (demand_.output_tokens.mean - 1);
    const Seconds whole = reply + (of_.prefills_ ? steps.mixed * chunks() : Seconds{});
    detail::LoadPoint point{rate, rate * in_seconds(std::max(whole, steps.mean)), in_ms(token)};
    for (const auto& [key, limit] : of_.scenario_->slo.limits) {
      double& pressure = key.starts_with("ttft") ? point.ttft_pressure : point.token_pressure;
      pressure = std::max(pressure, in_ms(latency(key, steps, wait)) / std::max(limit, 1e-9));
      if (key == "output_tokens_per_s" && demand_.kind == Demand::Kind::kClients && of_.decodes_) {
        pressure = std::max(
            pressure, limit * in_seconds(whole) / (demand_.peak * demand_.output_tokens.mean));
      }
    }
    recompute_histories(whole, point);
    return point;
  }

 private:
  struct Steps {
    Seconds decode{};
    Seconds mixed{};          // with prompts
    double mixed_share = 0;   // of the steps
    double mixed_spread = 0;  // the standard deviation of their times, over the mean
    Seconds mean{};
    double room = 1;  // for prompt tokens, on a rank
  };

  // Up to a rate `held`, the cache keeps every session's history. Each request beyond that computes
  // its history again, in time R, and the rest of the work has what is left:
  // rate = undisturbed rate x (1 - (rate - held) R).
  void recompute_histories(Seconds reply, detail::LoadPoint& point) const {
    if (!of_.prefills_ || demand_.history_tokens == 0) return;
    const double held = of_.histories_held_ * of_.dp_ / (demand_.pause_s + in_seconds(reply));
    if (point.requests_per_s <= held) return;
    const double again_s = in_seconds(of_.prompt_time({}, demand_.history_tokens, 1)) / of_.dp_;
    const double slowdown = (1 + point.requests_per_s * again_s) / (1 + held * again_s);
    point.requests_per_s /= slowdown;
    for (double* latency : {&point.tpot_ms, &point.ttft_pressure, &point.token_pressure})
      *latency *= slowdown;
  }

  double chunks() const { return std::max(1.0, length_ / of_.batch_tokens_); }

  Steps steps_with(double arrivals) const {
    const double decoders = arrivals / of_.dp_ * reply_steps_;
    Steps steps;
    if (of_.decodes_) steps.mean = steps.decode = (*of_.curve_)({decoders, context_});
    if (!of_.prefills_) return steps;
    const bool alone = of_.prompts_run_alone_ || !of_.decodes_;
    const double taken =
        of_.budgets_decodes_ && !alone ? std::ceil(decoders) * of_.decode_tokens_ : 0;
    steps.room = std::max(1.0, of_.batch_tokens_ - taken);
    steps.mixed_share =
        std::max(-std::expm1(-arrivals * chunks()), arrivals * length_ / (steps.room * of_.dp_));
    const double tokens = arrivals * length_ / steps.mixed_share;
    // All ranks wait for the one with the longest prompt.
    const double prompts = std::clamp(tokens / length_, 1.0, 1.0 * of_.dp_);
    const double longest =
        length_ * (1 + spread_of(demand_.uncached_tokens) * std::log(prompts) * 0.7);
    const double busiest = std::min({steps.room, tokens, std::hypot(tokens / of_.dp_, longest)});
    steps.mixed_spread = 0.7 *
                         std::hypot(spread_of(demand_.uncached_tokens), steps.mixed_share / 2) *
                         (1 - busiest / steps.room) / std::sqrt(std::max(1.0, busiest / length_));
    steps.mixed = (*of_.curve_)({alone ? 0 : decoders, context_, busiest, tokens, length_});
    steps.mean = of_.decodes_ ? steps.decode + (alone ? steps.mixed : steps.mixed - steps.decode) *
                                                   steps.mixed_share
                              : steps.mixed;
    return steps;
  }

  // For a rank to take a prompt: Sakasegawa's formula for c servers. A balancer pools the ranks of
  // all replicas, though not as well as one queue would, hence the root.
  Seconds mean_wait(double rate, const Steps& steps) const {
    constexpr double kMostUse = 0.99;
    if (!of_.prefills_ || demand_.kind == Demand::Kind::kClients) return {};
    const Seconds service =
        std::max(full_step_, steps.mixed) * (length_ / steps.room / of_.microbatches_);
    const double use = std::min(kMostUse, rate / of_.dp_ * in_seconds(service));
    const double servers = std::sqrt(of_.dp_ * std::max(1.0, demand_.peak * demand_.turns / rate));
    const double variation = (1 + std::pow(spread_of(demand_.uncached_tokens), 2)) / 2;
    return service *
           (variation * std::pow(use, std::sqrt(2 * (servers + 1)) - 1) / (servers * (1 - use)));
  }

  Seconds ttft(const std::string& key, const Steps& steps, Seconds wait) const {
    if (!of_.prefills_) return {};
    const Statistic statistic = statistic_of(key);
    const double own_chunks = std::ceil(demand_.uncached_tokens.*statistic.length / steps.room);
    const double unlucky = statistic.deviations * steps.mixed_spread;
    const Seconds among_others = steps.mixed * (steps.mixed_share * (1 + unlucky / 2) *
                                                (1 + (own_chunks - 1) / of_.microbatches_));
    const Seconds own = std::max(alone_.at(key), among_others);
    // It waits out half a step, and the next too if that is planned ahead. Long steps are met most,
    // and in a pipeline one holds up all behind it.
    const double with_prompts =
        std::min(1.0, of_.microbatches_ * steps.mixed_share * (steps.mixed / steps.mean) *
                          (1 + statistic.deviations));
    const Seconds met = steps.decode + (steps.mixed * (1 + unlucky) - steps.decode) * with_prompts;
    const Seconds running = met * (of_.plans_ahead_ ? 1.1 : 0.6);
    // A long prompt and a long wait seldom meet.
    const Seconds tail = wait * -std::log(statistic.share_above);
    return running + Seconds{std::hypot(in_seconds(own + wait),
                                        in_seconds(std::max(tail - wait, Seconds{})))};
  }

  Seconds latency(const std::string& key, const Steps& steps, Seconds wait) const {
    const Statistic statistic = statistic_of(key);
    if (key.starts_with("ttft")) return ttft(key, steps, wait);
    const Seconds token = of_.decodes_ ? steps.mean / of_.tokens_per_step_ : Seconds{};
    if (key.starts_with("e2e")) {
      return token * (demand_.output_tokens.*statistic.length - 1) + ttft(key, steps, wait);
    }
    if (!of_.decodes_) return {};
    if (key.starts_with("itl")) {
      if (key.ends_with("_mean_ms")) return steps.mean;
      return steps.mixed_share > statistic.share_above ? std::max(steps.mixed, steps.mean)
                                                       : steps.decode;
    }
    if (!key.starts_with("tpot")) return {};
    // Replies differ in how many prompts hold them up, and a little in their batches.
    constexpr double kOfBatches = 0.04;
    const double held_up = std::max(1.0, steps.mixed_share * reply_steps_ / 2);
    const double of_prompts = (1 - steps.decode / steps.mean) / std::sqrt(held_up);
    return token * (1 + statistic.deviations * std::hypot(of_prompts, kOfBatches));
  }

  const ReplicaEstimate& of_;
  const Demand& demand_;
  double length_;  // of a prompt
  double reply_steps_;
  double context_;
  Seconds full_step_{};                   // of prompts alone, on every rank
  std::map<std::string, Seconds> alone_;  // for each limit, the time of the prompt that decides it
};

detail::LoadCurve ReplicaEstimate::load_curve() const {
  constexpr int kPoints = 12;
  const Queueing queueing(*this);
  const double most = queueing.most_arrivals();
  const double least = std::min(queueing.least_arrivals(), most / 2);
  detail::LoadCurve curve;
  // The first point is for an open loop that is nearly idle. They lie closer towards saturation.
  if (demand_->kind != Demand::Kind::kClients) curve.points.push_back(queueing.point(least / 30));
  for (int i = kPoints - 1; i >= 0; --i) {
    detail::LoadPoint point =
        queueing.point(most * std::pow(least / most, std::pow(i / (kPoints - 1.0), 1.4)));
    if (!curve.points.empty()) {
      for (const auto rising : {&detail::LoadPoint::requests_per_s, &detail::LoadPoint::clients,
                                &detail::LoadPoint::tpot_ms, &detail::LoadPoint::ttft_pressure,
                                &detail::LoadPoint::token_pressure})
        point.*rising = std::max(point.*rising, curve.points.back().*rising);
    }
    curve.points.push_back(point);
  }
  return curve;
}

}  // namespace moesim
