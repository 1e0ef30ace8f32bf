// Divides a deployment's cost among input, cached and output tokens, as APIs price them.
#pragma once

#include "planning/money.hpp"

namespace moesim {

// For a million of each kind. Together they pay the whole bill.
struct TokenCosts {
  double input_usd = 0;
  std::optional<double> cached_usd;  // absent if none are
  double output_usd = 0;
};

void describe(Fields& fields, TokenCosts& costs);

namespace detail {

// A prefill pool's share of the bill goes to prompts. In one pool for both phases, prompts pay for
// the share of the time that they take at `highest` load. A cached token pays for being attended
// to.
TokenCosts token_costs(const Scenario& resolved, const Demand& demand, double highest,
                       double hit_rate, TokenRates served, double usd_per_hour);

}  // namespace detail
}  // namespace moesim
