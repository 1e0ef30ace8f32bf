// The method of simulated moments: every trial routes the same seeded tokens, so that the figures
// move smoothly with the settings.
#include "calibration/fitting/routing_match.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/fitting/least_squares.hpp"

namespace moesim {
namespace {

constexpr Seed kMatchSeed{20};
constexpr double kTrialChoices = 150'000;    // routed in each trial of a search
constexpr double kCheckChoices = 4'000'000;  // routed to compare

// Layers differ only by their draws, so more of them make up for a short recording, and fewer keep
// a long one quick.
std::vector<RoutingFigure> synthetic_figures(const RoutingTarget& target,
                                             const RoutingSettings& routing, double choices,
                                             Seed seed) {
  constexpr double kFewestLayers = 8;
  constexpr double kMostLayers = 256;
  const int top_k = target.experts.top_k;
  std::vector<int> lengths = target.request_tokens;
  const double tokens = std::accumulate(lengths.begin(), lengths.end(), 0.0);
  const int layers = lengths.empty()
                         ? target.layers
                         : std::clamp(choices / top_k / tokens, kFewestLayers, kMostLayers);
  const Model model{.experts = target.experts, .layers = std::vector<Layer>(layers, {.moe = true})};
  Warnings none;
  Popularity popularity = load_popularity(routing, model, {"any"}, seed, none);
  if (lengths.empty() && choices == kTrialChoices) return load_figures(popularity.shares[0], top_k);
  if (lengths.empty()) lengths.assign(static_cast<std::size_t>(choices / top_k / layers) + 1, 1);
  Router router(target.experts, std::move(popularity), routing, seed);
  return trace_figures(route_requests(router, router.table({}), lengths), target.experts.count);
}

std::vector<FigureMatch> paired(const RoutingTarget& target,
                                const std::vector<RoutingFigure>& synthetic) {
  std::vector<FigureMatch> matches;
  for (const RoutingFigure& recorded : target.figures) {
    for (const RoutingFigure& figure : synthetic) {
      if (figure.measure != recorded.measure || figure.tokens != recorded.tokens) continue;
      matches.push_back({recorded, figure.value});
    }
  }
  return matches;
}

struct Knob {
  double start;
  Range bounds;
  void (*set)(RoutingSettings&, double);
};

double three_decimals(double value) { return std::round(value * 1000) / 1000; }

// Load curves give the skew outright.
std::vector<Knob> skew_knobs(const RoutingTarget& target, const RoutingSettings& start) {
  if (!start.load_curves.empty()) return {};
  std::vector<Knob> knobs{{std::clamp(start.cold_tail, -0.9, 0.9),
                           {-1, 1},
                           [](RoutingSettings& r, double v) { r.cold_tail = three_decimals(v); }}};
  if (target.request_tokens.empty()) return knobs;  // and counts their CV
  const double greatest = greatest_load_cv(target.experts.count, target.experts.top_k);
  knobs.push_back({std::clamp(start.load_cv.value_or(0), 0.01 * greatest, 0.99 * greatest),
                   {0, greatest},
                   [](RoutingSettings& r, double v) { r.load_cv = three_decimals(v); }});
  return knobs;
}

std::vector<Knob> knobs_for(const RoutingTarget& target, const RoutingSettings& start) {
  std::vector<Knob> knobs = skew_knobs(target, start);
  if (target.request_tokens.empty() || std::ranges::max(target.request_tokens) < 2) return knobs;
  const Locality& locality = start.locality;
  knobs.push_back({std::clamp(locality.reuse, 0.01, 0.99), kFraction,
                   [](RoutingSettings& r, double v) { r.locality.reuse = three_decimals(v); }});
  knobs.push_back(
      {std::clamp(locality.stickiness, 0.01, 0.99), kFraction,
       [](RoutingSettings& r, double v) { r.locality.stickiness = three_decimals(v); }});
  return knobs;
}

RoutingSettings search_knobs(const RoutingTarget& target, const RoutingSettings& start) {
  constexpr double kLeadingWeight = 2;  // of the CV and lag 1, each one figure against whole curves
  const std::vector<Knob> knobs = knobs_for(target, start);
  if (knobs.empty()) return start;
  const auto with = [&](const std::vector<double>& values) {
    RoutingSettings routing = start;
    for (std::size_t i = 0; i < knobs.size(); ++i) knobs[i].set(routing, values[i]);
    return routing;
  };
  const Residuals residuals = [&](const std::vector<double>& values) {
    std::vector<double> errors;
    for (const FigureMatch& match :
         paired(target, synthetic_figures(target, with(values), kTrialChoices, kMatchSeed))) {
      errors.push_back(match.error() * (match.recorded.tokens <= 1 ? kLeadingWeight : 1));
    }
    return errors;
  };
  std::vector<double> values;
  std::vector<Range> bounds;
  for (const Knob& knob : knobs) {
    values.push_back(knob.start);
    bounds.push_back(knob.bounds);
  }
  return with(least_squares(residuals, values, bounds,
                            {.max_iterations = 8, .step = 0.1, .tolerance = 0.02}));
}

}  // namespace

std::vector<FigureMatch> compare_routing(const RoutingTarget& target,
                                         const RoutingSettings& routing, Seed seed) {
  return paired(target, synthetic_figures(target, routing, kCheckChoices, seed));
}

double worst_error(const std::vector<FigureMatch>& matches) {
  double worst = 0;
  for (const FigureMatch& match : matches) worst = std::max(worst, std::abs(match.error()));
  return worst;
}

// Favourites last as long as a request, unless letting them change gives a clearly better match.
RoutingSettings match_routing(const RoutingTarget& target, RoutingSettings start) {
  constexpr double kGoodEnough = 0.05;
  constexpr double kClearlyBetter = 0.9;
  const auto error_of = [&](const RoutingSettings& routing) {
    return worst_error(
        paired(target, synthetic_figures(target, routing, kTrialChoices, kMatchSeed)));
  };
  RoutingSettings best = search_knobs(target, start);
  if (target.request_tokens.empty()) return best;
  double least = error_of(best);
  for (const int tokens : {128, 64, 32, 16, 8}) {
    if (least < kGoodEnough || 2 * tokens > std::ranges::max(target.request_tokens)) continue;
    start.locality.favourite_tokens = tokens;
    const RoutingSettings tried = search_knobs(target, start);
    if (const double error = error_of(tried); error < kClearlyBetter * least) {
      best = tried;
      least = error;
    }
  }
  return best;
}

}  // namespace moesim
