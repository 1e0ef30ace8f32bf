// What hardware costs to buy or rent, power and run.
#pragma once

#include <optional>
#include <vector>

#include "core/error.hpp"
#include "hardware/cluster.hpp"

namespace moesim {

// The scenario's "cost". Prices of nodes and of the fabric are in the cluster.
struct CostSettings {
  std::optional<double> rent_usd_per_gpu_hour;  // absent: owned
  double life_years = 5;
  double pue = 1.25;
  double electricity_usd_per_kwh = 0.0826;
  double colocation_usd_per_kw_month = 184.06;
  double operations_share_per_year = 0.05;
  double storage_usd_per_tb = 300;
  int weight_copies = 3;
};

// What a run used of one node type.
struct HardwareUse {
  Cluster cluster;
  int gpus = 0;           // charged for; a part of a node pays its share
  double busy_share = 0;  // where their mean draw lies from idle_w (0) to busy_w (1)
};

// Dollars over the service life. They add up to the TCO, and the first five to the capex.
struct CostItems {
  double servers = 0;
  double nics = 0;
  double switches = 0;
  double cables = 0;
  double storage = 0;
  double electricity = 0;
  double colocation = 0;
  double operations = 0;
  double rent = 0;
};

struct Cost {
  double capex_usd = 0;
  double tco_usd = 0;
  double usd_per_hour = 0;
  double usd_per_million_output_tokens = 0;
  double power_kw = 0;
  double rated_kw = 0;
  CostItems items_usd;
};

void describe(Fields& fields, CostSettings& settings);
void describe(Fields& fields, CostItems& items);
void describe(Fields& fields, Cost& cost);

Cost estimate_cost(const CostSettings& settings, const std::vector<HardwareUse>& used,
                   Bytes weights, double output_tokens_per_s);

// Warns if an owned node's price is missing or an estimate.
void check_prices(const CostSettings& settings, const Cluster& cluster, Warnings& warnings);

}  // namespace moesim
