// Router health: balance loss, z-loss and entropy.
#pragma once

#include <span>
#include <vector>

#include "models/routing/draw.hpp"

namespace moesim {

// Of one layer, with P the mean router probability and f the share of selections.
struct HealthMeasures {
  double balance_hard = 0;  // E sum(P f)
  double balance_soft = 0;  // E sum(P^2)
  double z_loss = 0;        // mean of logsumexp(logits)^2
  double entropy = 0;       // mean of -sum(p ln p)

  void add(const HealthMeasures& other, double times) {
    balance_hard += other.balance_hard * times;
    balance_soft += other.balance_soft * times;
    z_loss += other.z_loss * times;
    entropy += other.entropy * times;
  }
};

class HealthMeter {
 public:
  explicit HealthMeter(int experts) : probability_(experts), selections_(experts) {}

  void add(std::span<const double> logits, std::span<const ExpertId> chosen);
  HealthMeasures measures() const;

 private:
  std::vector<double> probability_;
  std::vector<double> selections_;
  double tokens_ = 0;
  double z_ = 0;
  double entropy_ = 0;
};

// Turns logits into probabilities, and returns their logsumexp.
double softmax(std::span<double> values, double temperature = 1);

}  // namespace moesim
