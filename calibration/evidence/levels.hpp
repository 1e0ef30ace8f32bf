// The structure of the serving evidence: which pools share an effect, on which terms, and how large
// such an effect is believed to be before any run is seen.
#pragma once

#include <string_view>
#include <vector>

#include "sim/evidence/terms.hpp"
#include "sim/evidence/traits.hpp"

namespace moesim::detail {

// Terms that move by one factor.
struct Direction {
  std::vector<term::Index> terms;
  double spread = 0;  // the scale of the factor's logarithm
  // Whether a few groups may lie far outside that. Not for the host's terms: they hide behind the
  // GPU's work, so most runs cannot refute a factor that would ruin other scenarios.
  bool heavy_tailed = true;
};

// Pools that agree in their traits of these kinds form a group, which has an effect in each
// direction.
struct Level {
  std::vector<std::string_view> kinds;
  std::vector<Direction> directions;
  // Otherwise its groups are families or series of runs. Their effects only keep what is peculiar
  // to them out of the others, and are never applied.
  bool stored = true;
};

const std::vector<Level>& evidence_levels();

// The traits of each of the level's groups that covers the pool.
std::vector<Traits> groups_at(const Level& level, const Traits& of_pool);

}  // namespace moesim::detail
