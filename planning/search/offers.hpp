// What a search may choose from, apart from the layout: node types, fabrics, engines and drafts.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace moesim {

// The scenario on each node type that `plan` may buy, without a layout.
std::vector<Scenario> scenarios_on_offer(const Scenario& scenario);

namespace detail {

// These three are for one node type's scenario, and begin with its own choice if that is allowed.
std::vector<Fabric> fabrics_on_offer(const Scenario& scenario);
std::vector<Engine> engines_on_offer(const Scenario& scenario);
std::vector<std::optional<Speculation>> drafts_on_offer(const Scenario& scenario);

// What the scenario left to its engine is left to the new one.
void change_engine(Deployment& deployment, Engine engine);

// The tokens that a step yields for a request, on average: one, and the drafts that are accepted.
double acceptance_length(const Speculation& drafts);

}  // namespace detail
}  // namespace moesim
