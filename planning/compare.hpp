// `moesim compare`: assesses several purchase plans under one workload, and picks one.
#pragma once

#include "planning/decision.hpp"

namespace moesim {

struct Comparison {
  Demand demand;
  std::vector<Assessment> plans;
  Decision decision;
  std::vector<double> skew_factors;  // that were simulated
  int simulations = 0;
  Warnings warnings;
};

// Every plan gets the first one's workload and seed. One that cannot run says why in its row.
Comparison compare_plans(std::vector<Scenario> scenarios, const Progress& progress = {});

// Throws the InputErrors that no choice of hardware or layout could avoid.
void check_apart_from_layout(const Scenario& scenario);

std::string comparison_json(Comparison comparison);

}  // namespace moesim
