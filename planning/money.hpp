// Prices a deployment's hardware, checks it against budgets, and finds where owning, renting and
// paying for an API break even.
#pragma once

#include "planning/demand.hpp"
#include "sim/result.hpp"

namespace moesim {

// What a deployment pays for: whole nodes, in use or not.
struct Purchase {
  CostSettings settings;
  std::vector<HardwareUse> hardware;
  Bytes weights;

  int gpus() const;
  int nodes() const;
  bool rented() const { return settings.rent_usd_per_gpu_hour.has_value(); }
  Purchase at(double busy_share) const;
  // Of `copies` of it, side by side.
  Cost cost(double output_tokens_per_s = 0, double copies = 1) const;
  // All NICs together, one way. A single node has no fabric.
  double fabric_gb_per_s() const;
};

// With every GPU busy.
Purchase purchase_of(const Scenario& scenario);

// The share of the purchase's GPU time that a run spent in steps.
double busy_share_of(const Purchase& purchase, const Result& result);

// Budgets and the limit on power that a cost exceeds, as checks.
std::vector<SloCheck> broken_limits(const PlanningSettings& planning, const Cost& cost);

// Utilisation is the share of the highest load that is used, over the whole life. A figure is
// absent if its price is not given, and may be over 1: never.
struct BreakEven {
  double owned_usd_per_gpu_hour = 0;  // renting all day costs the same at this price
  std::optional<double> rent_usd_per_gpu_hour;
  std::optional<double> owning_beats_renting;  // by the hour, as needed
  std::optional<double> owning_beats_api;
  std::optional<double> renting_beats_api;  // all day
};

struct TokenRates {
  double input_per_s = 0;
  double output_per_s = 0;
  double cached_per_s = 0;  // the part of the input that repeats an earlier prefix
};

std::optional<double> api_usd_per_hour(const PlanningSettings& planning, TokenRates rates);

// `purchase` is as busy as at the highest load, which serves `rates`.
BreakEven break_even(const Purchase& purchase, const PlanningSettings& planning, TokenRates rates);

void describe(Fields& fields, BreakEven& even);

}  // namespace moesim
