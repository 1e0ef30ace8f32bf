#include "models/routing/popularity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/statistics.hpp"
#include "models/routing/load_curves.hpp"

namespace moesim {
namespace {

double total_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

std::vector<double> lognormal_shares(const std::vector<double>& normal, double sigma, int top_k) {
  std::vector<double> loads(normal.size());
  const double top = *std::max_element(normal.begin(), normal.end());
  std::transform(normal.begin(), normal.end(), loads.begin(),
                 [&](double z) { return std::exp(sigma * (z - top)); });
  return as_shares(std::move(loads), top_k);
}

// The CV rises with sigma, nearly in proportion, so rescaling sigma converges in a few rounds.
std::vector<double> shares_with_cv(const std::vector<double>& normal, double cv, int top_k,
                                   double sigma) {
  constexpr double kMaxSigma = 30;
  std::vector<double> shares = lognormal_shares(normal, sigma, top_k);
  for (int round = 0; round < 30 && cv > 0; ++round) {
    const double reached = coefficient_of_variation(shares);
    if (reached == 0 || std::abs(reached / cv - 1) < 0.005) break;
    sigma = std::min(kMaxSigma, sigma * std::pow(cv / reached, 0.7));
    shares = lognormal_shares(normal, sigma, top_k);
  }
  return shares;
}

std::vector<double> normal_values(int count, Rng rng) {
  std::vector<double> values(count);
  for (double& value : values) value = rng.normal();
  return values;
}

// The positions of the values, from the greatest to the least.
std::vector<int> falling_order(const std::vector<double>& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return values[i]; });
  return order;
}

struct LayerSkew {
  double cv = 0;
  std::vector<double> log_loads;  // from the hottest; empty without load curves
  double power = 0;               // of the loads, to start from
};

std::vector<LayerSkew> layer_skews(const RoutingSettings& routing, const Model& model, Seed seed) {
  constexpr double kLeastLoad = 1e-3;  // of the mean
  const std::vector<double> normal = normal_values(model.moe_layers(), seed.stream("layer skew"));
  const std::vector<int> order = falling_order(normal);
  const std::vector<LoadCurve>& curves = routing.load_curves;
  std::vector<LayerSkew> skews(normal.size());
  double sum = 0;
  for (std::size_t i = 0; i < order.size(); ++i) {
    LayerSkew& skew = skews[order[i]];
    if (curves.empty()) {
      sum += skew.cv = std::exp(routing.layer_spread * normal[order[i]]);
      continue;
    }
    const LoadCurve& curve = curves[((i + 1) * curves.size() - 1) / order.size()];
    skew.log_loads = detail::loads_along(curve, model.experts.count);
    sum += skew.cv = coefficient_of_variation(skew.log_loads);
    for (double& load : skew.log_loads) load = std::log(std::max(load, kLeastLoad));
  }
  const double scale = sum > 0 ? routing.load_cv.value_or(0) * std::ssize(skews) / sum : 0;
  for (LayerSkew& skew : skews) {
    skew.cv *= scale;
    skew.power = curves.empty() ? std::sqrt(std::log1p(skew.cv * skew.cv)) : scale;
  }
  return skews;
}

ExpertLoad synthetic_shares(const RoutingSettings& routing, const Model& model, int domain,
                            Seed seed) {
  const double common = domain == 0 ? 1 : routing.domain_correlation;
  ExpertLoad shares;
  for (const LayerSkew& skew : layer_skews(routing, model, seed)) {
    std::vector<double> normal =
        normal_values(model.experts.count, seed.stream("expert skew", shares.size()));
    Rng own = seed.stream("domain skew", hash_pair(domain, shares.size()));
    for (double& z : normal) z = common * z + std::sqrt(1 - common * common) * own.normal();
    const double bend = routing.cold_tail;
    for (double& z : normal) z = bend == 0 ? z : -std::expm1(-bend * z) / bend;
    if (!skew.log_loads.empty()) {
      const std::vector<int> order = falling_order(normal);
      for (std::size_t rank = 0; rank < order.size(); ++rank)
        normal[order[rank]] = skew.log_loads[rank];
    }
    shares.push_back(shares_with_cv(normal, skew.cv, model.experts.top_k, skew.power));
  }
  return shares;
}

Path counts_file(const RoutingSettings& routing, const std::string& domain) {
  for (const DomainCounts& counts : routing.domains) {
    if (counts.name == domain) return counts.file;
  }
  return routing.file;
}

Popularity trace_popularity(const Path& file, const Model& model, Warnings& warnings) {
  auto trace = std::make_shared<const TokenTrace>(read_token_trace(file, warnings));
  const Experts& experts = model.experts;
  if (trace->layers != model.moe_layers() || trace->top_k != experts.top_k ||
      experts_seen(*trace) > experts.count) {
    throw InputError(file.string(),
                     fmt::format("has {} MoE layers with {} of at least {} experts, but the model "
                                 "has {} with {} of {}; use a trace of this model",
                                 trace->layers, trace->top_k, experts_seen(*trace),
                                 model.moe_layers(), experts.top_k, experts.count));
  }
  ExpertLoad shares = count_choices(*trace, experts.count);
  for (auto& layer : shares) layer = as_shares(layer, experts.top_k);
  warnings.push_back(
      "The token trace holds only choices. Next-best experts, gate weights and router health come "
      "from each layer's loads.");
  return {{shares}, trace};
}

}  // namespace

std::vector<double> as_shares(std::vector<double> loads, int top_k) {
  // An expert that no recorded token chose stays a last resort.
  const double floor = 1e-9 * total_of(loads) / static_cast<double>(loads.size());
  for (double& load : loads) load = std::max(load, floor);
  for (int saturated = 0, before = -1; saturated != before && saturated < top_k;) {
    double rest = 0;
    for (const double load : loads) rest += before >= 0 && load >= 1 ? 0 : load;
    const double scale = (top_k - saturated) / rest;
    for (double& load : loads) load = before >= 0 && load >= 1 ? 1 : std::min(1.0, load * scale);
    before = saturated;
    saturated = static_cast<int>(std::count(loads.begin(), loads.end(), 1.0));
  }
  return loads;
}

ExpertLoad read_shares(const Path& file, const Model& model, Warnings& warnings) {
  ExpertLoad rows = moe_rows(read_counts(file), model);
  std::erase_if(rows, [](const auto& row) { return total_of(row) == 0; });
  const auto layers = static_cast<std::size_t>(model.moe_layers());
  const auto experts = static_cast<std::size_t>(model.experts.count);
  if (rows.empty() || rows.size() > layers || rows[0].size() != experts) {
    throw InputError(file.string(),
                     fmt::format("counts {} experts in {} MoE layers, but the model has {} in {}; "
                                 "use counts of this model",
                                 rows.empty() ? 0 : rows[0].size(), rows.size(), experts, layers));
  }
  if (rows.size() < layers) {
    warnings.push_back(fmt::format("{} has counts for {} of the {} MoE layers; they are repeated.",
                                   file.filename().string(), rows.size(), layers));
  }
  ExpertLoad shares;
  while (shares.size() < layers) {
    shares.push_back(as_shares(rows[shares.size() % rows.size()], model.experts.top_k));
  }
  return shares;
}

Popularity load_popularity(const RoutingSettings& routing, const Model& model,
                           const std::vector<std::string>& domains, Seed seed, Warnings& warnings) {
  if (routing.source == RoutingSource::kTokens)
    return trace_popularity(routing.file, model, warnings);
  const bool alike = routing.source == RoutingSource::kUniform ||
                     (routing.source == RoutingSource::kCounts && routing.domains.empty());
  Popularity popularity;
  for (int domain = 0; domain < (alike ? 1 : std::ssize(domains)); ++domain) {
    popularity.shares.push_back(
        routing.source == RoutingSource::kCounts
            ? read_shares(counts_file(routing, domains[domain]), model, warnings)
            : synthetic_shares(routing, model, domain, seed));
  }
  return popularity;
}

}  // namespace moesim
