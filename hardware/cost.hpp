// What hardware costs to buy or rent, power and run.
#pragma once

#include <optional>
#include <vector>

#include "core/error.hpp"
#include "hardware/cluster.hpp"

namespace moesim {

// A base of nodes that are always paid for. Any others are rented for the time that they are held.
struct NodeMix {
  int owned_nodes = 0;
  int reserved_nodes = 0;
  double reserved_usd_per_gpu_hour = 0;
  double hourly_usd_per_gpu_hour = 0;

  int base_nodes() const { return owned_nodes + reserved_nodes; }
};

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
  double host_memory_usd_per_gb = 15;
  std::optional<NodeMix> mix = {};
};

// What a run used of one node type.
struct HardwareUse {
  Cluster cluster;
  int gpus = 0;           // charged for; a part of a node pays its share
  double busy_share = 0;  // where their mean draw lies from idle_w (0) to busy_w (1)
  // Of the GPUs that are rented by the hour, the share that is held, on average over time.
  double hourly_share = 1;
};

// Dollars over the service life. They add up to the TCO, and the first five and `kv_storage`
// to the capex.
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
  double kv_storage = 0;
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

// To buy that much of each tier of KV. A store is made of host memory.
double kv_storage_usd(const CostSettings& settings, const KvStorage& storage);

// Warns if an owned node's price is missing or an estimate.
void check_prices(const CostSettings& settings, const Cluster& cluster, Warnings& warnings);

}  // namespace moesim
