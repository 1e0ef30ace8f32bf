// Finds the weights whose choices reproduce the wanted loads. Weights equal to the loads would not:
// a token cannot take its hottest expert twice, and favourites and groups bend the rest.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/routing/router.hpp"

namespace moesim {

std::vector<double> weights_for(std::span<const double> shares, int top_k) {
  const double b = (top_k - 1.0) / top_k;
  std::vector<double> weights;
  for (const double share : shares)
    weights.push_back(top_k == 1 ? share : -std::log1p(-b * share) / b);
  return weights;
}

std::vector<double> shares_for(std::span<const double> weights, int top_k) {
  const double b = (top_k - 1.0) / top_k;
  std::vector<double> shares(weights.begin(), weights.end());
  double scale = top_k;
  for (int round = 0; round < 20 && top_k > 1; ++round) {
    std::transform(weights.begin(), weights.end(), shares.begin(), [&](double weight) {
      return std::min(1.0, -std::expm1(-b * scale * weight) / b);
    });
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    if (total == 0 || std::abs(total / top_k - 1) < 1e-3) break;
    scale *= top_k / total;
  }
  return shares;
}

// Tokens that have nothing in common, so that their choices average over all favourites.
TokenBatch Router::strangers(std::uint32_t table, std::size_t count, std::uint64_t round) const {
  Rng rng{hash_pair(salt_, round)};
  const auto key = [&] { return static_cast<std::uint32_t>(rng()); };
  TokenBatch tokens;
  while (tokens.size() < count) tokens.push_back({key(), key(), key(), table});
  return tokens;
}

std::vector<double> Router::count_choices(const TokenBatch& tokens, int layer) const {
  std::vector<ExpertId> choices;
  choose(tokens, layer, top_k(), choices);
  std::vector<std::uint32_t> counts(experts());
  for (const ExpertId expert : choices) ++counts[expert];
  return {counts.begin(), counts.end()};
}

// Stochastic approximation: each round routes more tokens and corrects by less.
void Router::fit_each_weight(int domain) {
  constexpr int kRounds = 6;
  constexpr double kFirstRoundChoices = 100;  // for an average expert
  constexpr double kPriorChoices = 30;        // keeps a cold expert's few choices from swinging it
  const std::uint32_t base = table({domain});
  for (int round = 0; round < kRounds; ++round) {
    const double wanted = std::ldexp(kFirstRoundChoices, round) * experts() / top_k();
    const TokenBatch tokens = strangers(base, static_cast<std::size_t>(wanted), round);
    const double gain = round < 3 ? 0.8 : 0.6;
    for (int layer = 0; layer < layers_; ++layer) {
      const std::vector<double> counts = count_choices(tokens, layer);
      for (int expert = 0; expert < experts(); ++expert) {
        const double target = popularity_.shares[domain][layer][expert] * tokens.size();
        weights_[domain][layer][expert] *=
            std::pow((target + kPriorChoices) / (counts[expert] + kPriorChoices), gain);
      }
      build(base / table_stride(), layer);
    }
  }
}

// An expert that most tokens take needs far more weight than the approximation gives it. The chance
// that a token misses it falls about exponentially with its weight.
void Router::fit_hottest(int domain) {
  constexpr double kHot = 0.4;  // of the tokens
  constexpr double kMostShare = 0.99;
  constexpr int kRounds = 4;
  constexpr double kGain = 0.8;
  const std::uint32_t base = table({domain});
  for (int round = 0; round < kRounds; ++round) {
    const TokenBatch tokens = strangers(base, std::size_t{128} << round, round);
    for (int layer = 0; layer < layers_; ++layer) {
      const std::vector<double>& shares = popularity_.shares[domain][layer];
      if (std::ranges::max(shares) < kHot) continue;
      const std::vector<double> counts = count_choices(tokens, layer);
      for (int expert = 0; expert < experts(); ++expert) {
        if (shares[expert] < kHot) continue;
        const double reached = std::clamp(counts[expert] / tokens.size(), kHot / 2, kMostShare);
        weights_[domain][layer][expert] *= std::pow(
            std::log1p(-std::min(shares[expert], kMostShare)) / std::log1p(-reached), kGain);
      }
      build(base / table_stride(), layer);
    }
  }
}

// One exponent for all layers, from the regression of the chosen loads on the wanted ones.
void Router::fit_overall_skew(int domain) {
  constexpr double kChoices = 200'000;
  const std::uint32_t base = table({domain});
  const double even = static_cast<double>(top_k()) / experts();
  const TokenBatch tokens = strangers(base, 16 + kChoices / (top_k() * layers_), 0);
  double covariance = 0;
  double variance = 0;
  for (int layer = 0; layer < layers_; ++layer) {
    const std::vector<double> counts = count_choices(tokens, layer);
    for (int expert = 0; expert < experts(); ++expert) {
      const double wanted = popularity_.shares[domain][layer][expert] - even;
      covariance += wanted * (counts[expert] / tokens.size() - even);
      variance += wanted * wanted;
    }
  }
  constexpr double kLeastCv = 0.1;  // below it the sample is too noisy, and the bend negligible
  if (variance < std::pow(kLeastCv * even, 2) * experts() * layers_ || covariance <= 0) return;
  // With lognormal loads, raising the weights to 1 + x raises that slope by x ln(1+cv²)(1+cv²)/cv².
  const double cv2 = variance / (even * even * experts() * layers_);
  const double exponent = 1 + (variance / covariance - 1) * cv2 / ((1 + cv2) * std::log1p(cv2));
  for (int layer = 0; layer < layers_; ++layer) {
    for (double& weight : weights_[domain][layer])
      weight = std::pow(weight, std::min(exponent, 2.0));
    build(base / table_stride(), layer);
  }
}

}  // namespace moesim
