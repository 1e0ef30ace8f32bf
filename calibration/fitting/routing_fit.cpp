#include "calibration/fitting/routing_fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/statistics.hpp"
#include "models/routing/load_curves.hpp"

namespace moesim {
namespace {

double to_hundredths(double value) { return std::round(value * 100) / 100; }

// An expert that nobody chose counts as a hundredth of the mean.
std::vector<double> standard_logs(std::vector<double> loads) {
  const double floor = mean(loads) / 100;
  for (double& load : loads) load = std::log(std::max(load, floor));
  const double centre = mean(loads);
  double squares = 1e-12;
  for (double& load : loads) squares += std::pow(load -= centre, 2);
  for (double& load : loads) load /= std::sqrt(squares);
  return loads;
}

double correlation_with_first(const std::vector<ExpertLoad>& counts) {
  std::vector<double> correlations;
  for (std::size_t layer = 0; layer < counts[0].size(); ++layer) {
    const std::vector<double> first = standard_logs(counts[0][layer]);
    for (std::size_t file = 1; file < counts.size(); ++file) {
      const std::vector<double> other = standard_logs(counts[file][layer]);
      double& sum = correlations.emplace_back();
      for (std::size_t e = 0; e < first.size(); ++e) sum += first[e] * other[e];
    }
  }
  return to_hundredths(mean(correlations));
}

Experts recorded_experts(const RoutingRecordings& recordings, const std::optional<Experts>& given,
                         Warnings& warnings) {
  const std::optional<TokenTrace>& trace = recordings.trace;
  const int count = trace ? experts_seen(*trace) : static_cast<int>(recordings.counts[0][0].size());
  const int top_k = trace ? trace->top_k : std::clamp(count / 4, 1, 8);
  if (given && (trace ? count > given->count || top_k != given->top_k : count != given->count)) {
    throw InputError("--model", fmt::format("chooses {} of {} experts, but the recording has {}{}; "
                                            "name the model that was recorded",
                                            given->top_k, given->count,
                                            trace ? fmt::format("{} of ", top_k) : "", count));
  }
  const Experts experts = given.value_or(Experts{count, top_k});
  if (experts.count > kMaxRoutedExperts || experts.groups > 32 || experts.top_k >= experts.count) {
    throw InputError(
        fmt::format("{} of {} experts cannot be fitted; a token must leave some "
                    "unchosen, of at most {} in 32 groups",
                    experts.top_k, experts.count, kMaxRoutedExperts));
  }
  if (!given && !trace) {
    warnings.push_back(fmt::format(
        "Counts do not say how many experts a token chooses, so {} is assumed; set --model.",
        top_k));
  }
  return experts;
}

// The start of a long trace is enough, and keeps the fit to seconds.
TokenTrace leading_part(TokenTrace trace, Warnings& warnings) {
  constexpr std::size_t kMostTokens = 32'768;
  if (trace.tokens() <= kMostTokens) return trace;
  warnings.push_back(
      fmt::format("The first {} of the {} tokens are fitted.", kMostTokens, trace.tokens()));
  std::erase_if(trace.request_starts, [](std::size_t start) { return start >= kMostTokens; });
  trace.request_starts.push_back(kMostTokens);
  trace.experts.resize(kMostTokens * trace.layers * trace.top_k);
  return trace;
}

ExpertLoad aim_at_trace(const TokenTrace& trace, RoutingTarget& target, Warnings& warnings) {
  constexpr std::size_t kFewestTokens = 32;
  constexpr std::size_t kFewRequests = 4;
  if (trace.tokens() < kFewestTokens) {
    throw InputError(fmt::format("too few tokens to fit routing: {}; record {} or more",
                                 trace.tokens(), kFewestTokens));
  }
  for (std::size_t r = 0; r < trace.requests(); ++r) {
    target.request_tokens.push_back(trace.request_starts[r + 1] - trace.request_starts[r]);
  }
  if (trace.requests() < kFewRequests) {
    warnings.emplace_back(
        "So few requests cannot tell the model's skew from their own favourites, so load_cv may "
        "be too high for mixed traffic; record more requests.");
  }
  if (trace.requests() == trace.tokens()) {
    warnings.emplace_back(
        "No request has two tokens, so reuse and stickiness keep their defaults.");
  }
  target.figures = trace_figures(trace, target.experts.count);
  return count_choices(trace, target.experts.count);
}

ExpertLoad aim_at_counts(const std::vector<ExpertLoad>& counts, RoutingTarget& target,
                         Warnings& warnings) {
  ExpertLoad layers;
  for (const ExpertLoad& load : counts) layers.insert(layers.end(), load.begin(), load.end());
  target.figures = load_figures(layers, target.experts.top_k);
  warnings.emplace_back(
      "Counts say nothing of neighbouring tokens, so reuse and stickiness keep their defaults; a "
      "token trace gives them.");
  return layers;
}

}  // namespace

RoutingFit fit_routing(const RoutingRecordings& recordings, const std::optional<Experts>& experts,
                       Warnings warnings) {
  constexpr double kClose = 0.1;
  RoutingTarget target{recorded_experts(recordings, experts, warnings)};
  const ExpertLoad load =
      recordings.trace ? aim_at_trace(leading_part(*recordings.trace, warnings), target, warnings)
                       : aim_at_counts(recordings.counts, target, warnings);
  target.layers = std::clamp(static_cast<int>(load.size()), 16, 64);
  RoutingSettings start{.load_cv = std::round(target.figures[0].value * 1000) / 1000,
                        .load_curves = detail::load_curves_of(load)};
  if (recordings.counts.size() > 1) {
    start.domain_correlation = correlation_with_first(recordings.counts);
  }
  RoutingFit fit{match_routing(target, start), recordings.trace.has_value()};
  fit.figures = compare_routing(target, fit.routing, Seed{1});
  if (const double worst = worst_error(fit.figures); worst > kClose) {
    warnings.push_back(fmt::format(
        "The synthetic router is {:.0f}% off one figure; the recording itself is the truer source.",
        100 * worst));
  }
  fit.warnings = std::move(warnings);
  return fit;
}

}  // namespace moesim
