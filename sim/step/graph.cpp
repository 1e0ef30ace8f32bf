#include "sim/step/graph.hpp"

namespace moesim::detail {

StepGraph step_graph(const Scenario& scenario, const Model& model, const Pool& pool) {
  return model.vision ? vision_graph(*model.vision, pool) : language_graph(scenario, model, pool);
}

}  // namespace moesim::detail
