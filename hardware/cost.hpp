#pragma once

#include <optional>
#include <vector>

#include "hardware/cluster.hpp"

namespace moesim {

// The scenario's "cost".
struct CostSettings {
  std::optional<double> rent_usd_per_gpu_hour;  // absent: owned
};

// What a run used of one node type.
struct HardwareUse {
  Cluster cluster;
  int gpus = 0;           // charged for; a part of a node pays its share
  double busy_share = 0;  // of those GPUs' time, spent in steps
};

struct Cost {
  double capex_usd = 0;
  double tco_usd = 0;
  double usd_per_hour = 0;
  double usd_per_million_output_tokens = 0;
  double power_kw = 0;
};

void describe(Fields& fields, CostSettings& settings);
void describe(Fields& fields, Cost& cost);

Cost estimate_cost(const CostSettings& settings, const std::vector<HardwareUse>& used,
                   Bytes weights, double output_tokens_per_s);

}  // namespace moesim
