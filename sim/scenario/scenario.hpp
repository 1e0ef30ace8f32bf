// The input of a simulation: a model, a cluster, a deployment and a workload. Load one from a file
// or from text, change its members if need be, and pass it to simulate().
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hardware/cost.hpp"
#include "models/model.hpp"
#include "models/routing/settings.hpp"
#include "sim/experts/overflow.hpp"
#include "sim/scenario/controls.hpp"
#include "sim/scenario/deployment.hpp"
#include "sim/scenario/fault_settings.hpp"
#include "sim/scenario/placement_settings.hpp"
#include "sim/scenario/planning_settings.hpp"
#include "sim/scenario/pools.hpp"
#include "sim/scenario/slo.hpp"
#include "workloads/workload.hpp"

namespace moesim {

constexpr int kFormatVersion = 1;

enum class Fidelity { kFast, kExact };

struct Scenario {
  Path source;  // the file that it came from, for messages
  std::string name;
  std::int64_t seed = 1;
  Fidelity fidelity = Fidelity::kFast;
  Model model;
  Cluster cluster;
  Deployment deployment;
  RoutingSettings routing;
  PlacementSettings placement;
  std::optional<Capacity> capacity;
  Controls controls;
  FaultSettings faults;
  Workload workload;
  Slo slo;
  CostSettings cost;
  std::optional<PlanningSettings> planning;
  std::vector<std::string> carried_over = {};  // keys that were given for another GPU or engine

  const Node& node_of(const Pool& pool) const { return pool.node ? *pool.node : cluster.node; }
  // The cluster with that node, as fast as the pool's profile found it to be.
  Cluster measured_cluster(const Pool& pool) const;
  // Throws an InputError at this key of the scenario.
  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;
  void require(bool holds, std::string_view key, std::string_view problem) const;
};

void describe(Fields& fields, Scenario& scenario);

// The file as JSON, laid over its "base" if it names one, and then changed by `settings`
// ("key.path=value", with paths from the working folder). A result.json gives its scenario.
Json scenario_document(const Path& file, const std::vector<std::string>& settings = {});

void apply_settings(Json& document, const std::vector<std::string>& settings);

// Neither fills in the defaults that depend on other keys: resolve() does.
Scenario load_scenario(const Path& file, const std::vector<std::string>& settings = {});
Scenario parse_scenario(std::string_view text, const std::vector<std::string>& settings = {});

// Fills in every default, and checks that the parts agree and that the model fits. Resolving
// twice changes nothing.
Scenario resolve(Scenario scenario);

// The model with the deployment's dtypes.
Model served_model(const Scenario& scenario);

}  // namespace moesim
