// The rules that differ between models of text and models of images. The rest of the simulator
// asks this interface instead of testing which it has. sim/step/graph.hpp has each one's step.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "sim/scenario/layout.hpp"
#include "sim/scenario/memory.hpp"
#include "workloads/request.hpp"

namespace moesim::detail {

class Modality {
 public:
  virtual ~Modality() = default;

  // Lengths that the workload need not give, and that replace those of a trace.
  virtual void set_lengths(Workload& workload) const = 0;
  virtual void set_lengths(Request& request) const = 0;
  virtual std::optional<double> images_per_s(double requests_per_s) const = 0;

  // Refuses the settings that mean nothing to it.
  virtual void check_settings(const Scenario& scenario) const = 0;
  virtual std::optional<LayoutProblem> layout_problem(const Pool& pool) const = 0;
  // Fills in the weights and a request's footprint, and the activations if they are not a
  // transformer's.
  virtual void add_memory(const Scenario& scenario, const Model& model, const Pool& pool, int stage,
                          MemoryPlan& plan) const = 0;

  // One for each MoE layer.
  virtual std::vector<Experts> experts_by_layer(const Model& model) const = 0;
  // The scenario once for each ExpertStack, with that stack as its model.
  virtual std::vector<Scenario> stack_scenarios(const Scenario& scenario) const = 0;
  // What one GPU runs of an expert of such a model, when it is cut in `slices`.
  virtual std::variant<ExpertShape, ConvWork> expert(const Model& stack, int slices) const = 0;
};

const Modality& modality_of(const Model& model);

}  // namespace moesim::detail
