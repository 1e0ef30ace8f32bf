#include "models/routing/health.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace moesim {

double softmax(std::span<double> values, double temperature) {
  const double top = *std::max_element(values.begin(), values.end());
  if (!std::isfinite(top)) {  // no candidate at all
    std::fill(values.begin(), values.end(), 0.0);
    return 0;
  }
  double total = 0;
  for (double& value : values) total += value = std::exp((value - top) / temperature);
  for (double& value : values) value /= total;
  return top / temperature + std::log(total);
}

void HealthMeter::add(std::span<const double> logits, std::span<const ExpertId> chosen) {
  std::vector<double> probabilities(logits.begin(), logits.end());
  const double log_sum = softmax(probabilities);
  z_ += log_sum * log_sum;
  for (std::size_t expert = 0; expert < probabilities.size(); ++expert) {
    const double p = probabilities[expert];
    probability_[expert] += p;
    if (p > 0) entropy_ -= p * (logits[expert] - log_sum);
  }
  for (const ExpertId expert : chosen) {
    if (expert != kNoExpert) ++selections_[expert];
  }
  ++tokens_;
}

HealthMeasures HealthMeter::measures() const {
  const double selected = std::accumulate(selections_.begin(), selections_.end(), 0.0);
  if (selected == 0) return {};
  const auto experts = static_cast<double>(probability_.size());
  const auto with = [&](const std::vector<double>& other) {
    return std::inner_product(probability_.begin(), probability_.end(), other.begin(), 0.0);
  };
  return {.balance_hard = experts * with(selections_) / (tokens_ * selected),
          .balance_soft = experts * with(probability_) / (tokens_ * tokens_),
          .z_loss = z_ / tokens_,
          .entropy = entropy_ / tokens_};
}

}  // namespace moesim
