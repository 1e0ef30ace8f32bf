// The settings that only `compare`, `plan` and `frontier` read: hardware on offer, budgets and
// rival prices.
#pragma once

#include <optional>
#include <vector>

#include "hardware/cluster.hpp"
#include "sim/scenario/autoscaling.hpp"
#include "sim/scenario/engine.hpp"

namespace moesim {

constexpr double kUsualConfidence = 0.8;

struct NodeOffer {
  Node node;
  std::optional<double> rent_usd_per_gpu_hour;
};

struct FabricOffer {
  Fabric fabric;
};

// Nodes that can be had for a part of the day.
struct BurstOffer {
  double hourly_usd_per_gpu_hour = 0;
  std::optional<double> reserved_usd_per_gpu_hour;
  double node_delay_s = Autoscaling{}.node_delay_s;
};

// The scenario's "planning": what `compare` and `plan` search, and what they weigh a purchase
// against. An empty list stands for the default that its key describes.
struct PlanningSettings {
  std::vector<NodeOffer> nodes;
  std::vector<FabricOffer> fabrics;
  int max_gpus = 512;
  std::vector<Dtype> weight_dtypes;
  std::vector<Dtype> kv_dtypes;
  std::vector<int> max_batch_tokens;
  std::vector<int> max_batch_requests;
  std::vector<int> redundant_experts;
  bool split_prefill = true;
  int attempts = 32;
  int seeds = 3;

  std::optional<double> max_capex_usd;
  std::optional<double> max_tco_usd;
  std::optional<double> max_power_kw;
  std::optional<double> rent_usd_per_gpu_hour;
  bool release_idle_nodes = false;
  std::optional<double> api_usd_per_million_input_tokens;
  std::optional<double> api_usd_per_million_output_tokens;

  std::vector<Engine> engines = {};
  std::vector<int> draft_tokens = {};
  std::vector<double> acceptance_lengths = {};
  bool mixed_gpus = true;
  std::optional<double> confidence = {};
  bool survive_node_failure = false;

  std::optional<double> api_usd_per_million_cached_tokens = {};
  double discount_rate = 0;
  double residual_value_share = 0;
  double demand_growth_per_year = 0;
  std::vector<double> host_gb = {};
  std::optional<BurstOffer> burst = {};
};

void describe(Fields& fields, PlanningSettings& planning);

// Lets a bare node or fabric stand for its item of the list.
void expand_planning(Json& value, Place& place);

}  // namespace moesim
