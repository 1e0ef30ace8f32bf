#include "models/routing/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "core/catalog.hpp"

namespace moesim {

void describe(Fields& fields, DomainCounts& domain) {
  fields.text(required("name", "A domain of the workload"), domain.name);
  fields.path(required("file", "Its measured counts"), domain.file);
}

void describe(Fields& fields, LoadCurve& curve) {
  fields.numbers(required("loads", "Over the mean, from the hottest expert to the coldest"),
                 curve.loads, {0, 1e6});
  fields.check(curve.loads.size() > 1 && curve.loads[0] > 0 &&
                   std::ranges::is_sorted(curve.loads, std::greater{}),
               "loads", "must be two or more numbers that fall, the first of them over 0");
}

void describe(Fields& fields, Narrowing& narrowing) {
  fields.integer({"tokens", "Reply tokens over which routing narrows"}, narrowing.tokens, {1, 1e9});
  fields.number({"start", "Factor on the logits at a reply's start"}, narrowing.start, {0.01, 10});
  fields.number({"end", "Factor on the logits after `tokens`"}, narrowing.end, {0.01, 10});
}

void describe(Fields& fields, SoftSelection& soft) {
  fields.number({"margin", "How near the k-th score, in logits, the next must be"}, soft.margin);
  fields.number({"probability", "Chance that the token then takes it too"}, soft.probability,
                kFraction);
}

void describe(Fields& fields, HealthWeights& weights) {
  fields.number({"balance", "Weight of the hard balance loss"}, weights.balance);
  fields.number({"z", "Weight of the z-loss"}, weights.z);
  fields.number({"entropy", "Weight of the entropy"}, weights.entropy, {-1e6, 1e6});
}

namespace {

constexpr std::array<Choice<RoutingSource>, 4> kSources{{
    {"uniform", "Every expert is equally likely, for every token", RoutingSource::kUniform},
    {"synthetic", "Skew and locality from settings", RoutingSource::kSynthetic},
    {"counts", "Measured load of each expert in each layer", RoutingSource::kCounts},
    {"tokens", "A recorded trace of each token's experts, replayed", RoutingSource::kTokens},
}};

// Whether to visit a key that only some sources use. Giving it to another is an error.
bool applies(Fields& fields, std::string_view name, bool used, std::string_view sources) {
  if (!fields.present(name, used)) return false;
  fields.check(used, name,
               fmt::format("has no effect here; remove it, or set \"source\" to {}", sources));
  return true;
}

void describe_skew(Fields& fields, RoutingSettings& routing) {
  const auto uses = [&](std::string_view name) {
    return applies(fields, name, routing.source == RoutingSource::kSynthetic, "\"synthetic\"");
  };
  if (uses("load_cv")) {
    fields.number({"load_cv",
                   "Standard deviation / mean of expert load. Default: the model's own, if it was "
                   "recorded, or else by the number of experts"},
                  routing.load_cv, {0, 50});
  }
  if (fields.present("load_curves", !routing.load_curves.empty()) && uses("load_curves")) {
    fields.list({"load_curves",
                 "From moesim fit: each is the shape of an equal share of the layers, scaled to "
                 "load_cv. Default: the model's own, if it was recorded"},
                routing.load_curves);
  }
  if (uses("layer_spread")) {
    fields.number({"layer_spread", "How much `load_cv` varies over layers, as a share of it"},
                  routing.layer_spread, kFraction);
  }
  if (uses("cold_tail")) {
    fields.number({"cold_tail",
                   "0: loads are lognormal. Above: more idle experts. Below: a few "
                   "hotter ones"},
                  routing.cold_tail, {-1, 1});
  }
  if (uses("domain_correlation")) {
    fields.number({"domain_correlation",
                   "The correlation of each domain's log expert loads with the first domain's"},
                  routing.domain_correlation, {-1, 1});
  }
}

void describe_locality(Fields& fields, Locality& locality, bool used) {
  const auto uses = [&](std::string_view name) {
    return applies(fields, name, used, R"("synthetic" or "counts")");
  };
  if (uses("reuse")) {
    fields.number({"reuse", "Share of draws that a run of three neighbouring tokens has in common"},
                  locality.reuse, kFraction);
  }
  if (uses("stickiness")) {
    fields.number({"stickiness", "Share of draws taken from the request's favourite experts"},
                  locality.stickiness, kFraction);
  }
  if (uses("favourites")) {
    fields.number({"favourites", "A request's favourites in a layer, as a multiple of k"},
                  locality.favourites, {0.1, 32});
  }
  if (uses("favourite_tokens")) {
    fields.integer({"favourite_tokens", "Tokens after which favourites change. Default: never"},
                   locality.favourite_tokens, {1, 1e9});
  }
}

void describe_selection(Fields& fields, RoutingSettings& routing) {
  fields.number({"temperature",
                 "Divides the logits: it sets gate weights, and how far noise moves "
                 "choices"},
                routing.temperature, {0.01, 100});
  fields.number({"noise", "Scale of the Gumbel noise added to logits / temperature"}, routing.noise,
                {0, 100});
  fields.object({"narrowing", "Routing that is diffuse early in a reply and concentrated later"},
                routing.narrowing);
  fields.object({"soft_selection", "An extra expert when the next-best score is close"},
                routing.soft_selection);
  fields.integer({"progressive_sparsity_steps", "Steps over which k falls from all the experts"},
                 routing.progressive_sparsity_steps, {1, 1e9});
  fields.object({"health_weights", "Weights of the total router loss"}, routing.health_weights);
  fields.check(
      routing.source != RoutingSource::kTokens || (routing.noise == 0 && !routing.narrowing),
      "source",
      "a token trace fixes the choices; remove \"noise\" and \"narrowing\", or "
      "turn the trace into synthetic settings with moesim fit");
}

}  // namespace

void describe(Fields& fields, RoutingSettings& routing) {
  fields.choice({"source", "Where the router's scores come from"}, routing.source, kSources);
  const bool counts = routing.source == RoutingSource::kCounts;
  const bool recorded = counts || routing.source == RoutingSource::kTokens;
  if (applies(fields, "file", recorded, R"("counts" or "tokens")")) {
    fields.path({"file", "The counts or the token trace"}, routing.file);
  }
  fields.check(!recorded || !routing.file.empty(), "file", "is missing; name the recording");
  if (applies(fields, "domains", counts, "\"counts\"")) {
    fields.list({"domains", "Counts for named domains; the others use `file`"}, routing.domains);
  }
  describe_skew(fields, routing);
  describe_locality(fields, routing.locality, routing.has_locality());
  describe_selection(fields, routing);
}

void expand_routing(Json& value, Place& place) {
  Json name = value.is_object() ? value.value("base", Json()) : value;
  if (name.is_string() && name.get<std::string>().ends_with(".json")) {
    return Catalog("routing", {}).expander()(value, place);
  }
  if (name.is_null()) return;
  if (!value.is_object()) value = Json::object();
  value.erase("base");
  value.emplace("source", std::move(name));
}

double sharpness_under_noise(double temperature, double noise) {
  return 1 / std::hypot(1.0, temperature * noise);
}

double greatest_load_cv(int experts, int top_k) { return std::sqrt(1.0 * experts / top_k - 1); }

double typical_load_cv(int experts, int top_k) {
  constexpr double kHalfwayExperts = 45;
  return std::min(experts / (experts + kHalfwayExperts), greatest_load_cv(experts, top_k) / 2);
}

}  // namespace moesim
