#include "planning/search/speed_beliefs.hpp"

#include <boost/container_hash/hash.hpp>
#include <cmath>
#include <numeric>

namespace moesim::detail {
namespace {

// The standard deviation that goes with each of traits_of(). These are assumptions, which decide
// only the order of the trials.
constexpr std::array<double, SpeedBeliefs::kTraits> kTraitDeviations{
    0.07, 0.07, 0.05, 0.12, 0.06, 0.05, 0.03, 0.03, 0.04, 0.02, 0.03};
// More add little, and each makes every update slower.
constexpr std::size_t kMostObservations = 200;

template <class... Parts>
std::size_t trait(Parts... parts) {
  return boost::hash_value(std::tuple{parts...});
}

std::array<std::size_t, SpeedBeliefs::kTraits> traits_of(const Stack& stack,
                                                         const ReplicaDesign& design) {
  const auto& [shape, storing, tokens, requests, phase] = design;
  const int budget = phase == Phase::kDecode ? 0 : tokens;  // which only prompts use up
  const std::size_t layout = trait(phase, shape.tp, shape.dp, shape.ep, shape.pp, shape.all_to_all);
  std::array<std::size_t, SpeedBeliefs::kTraits> traits{
      trait(0),
      trait(phase),
      trait(phase, stack.engine),
      trait(phase, shape.dp > 1, shape.ep > 1, shape.pp > 1, shape.all_to_all),
      layout,
      trait(phase, shape.dp > 1, budget),
      trait(phase, storing.weights),
      trait(phase, stack.drafts),
      trait(phase, shape.ep > 1, storing.redundant_experts > 0),
      trait(phase, stack.fabric),
      trait(storing.kv)};
  traits.back() = boost::hash_value(traits);  // the design's own
  return traits;
}

double prior_covariance(const SpeedBeliefs::Belief& a, const SpeedBeliefs::Belief& b) {
  double sum = 0;
  for (std::size_t i = 0; i < SpeedBeliefs::kTraits; ++i) {
    if (a.traits[i] == b.traits[i]) sum += kTraitDeviations[i] * kTraitDeviations[i];
  }
  return sum;
}

}  // namespace

SpeedBeliefs::Belief SpeedBeliefs::about(const Stack& stack, const ReplicaDesign& design) const {
  // The estimate routes evenly, so it flatters experts that are spread widely and not balanced.
  constexpr double kUsualError = -0.05;
  constexpr double kOfEachDoubling = -0.02;
  const double doublings = design.storing.redundant_experts > 0 ? 0 : std::log2(design.shape.ep);
  // It also understates how long ranks wait for one another's prompts.
  constexpr double kOfSharedPrompts = -0.2;
  const bool shares_prompts = design.shape.dp > 1 && design.phase != Phase::kDecode;
  Belief belief{kUsualError + kOfEachDoubling * doublings + (shares_prompts ? kOfSharedPrompts : 0),
                0, traits_of(stack, design)};
  belief.variance = prior_covariance(belief, belief);
  update(belief);
  return belief;
}

void SpeedBeliefs::observe(const Belief& of, double log_speed, double noise) {
  if (observations_.size() == kMostObservations) return;
  const double deviation = std::sqrt(of.variance + noise * noise);
  observations_.push_back({of, deviation, (log_speed - of.mean) / deviation});
}

// One more row of a Cholesky factor for each observation.
void SpeedBeliefs::update(Belief& belief) const {
  for (std::size_t i = belief.weights.size(); i < observations_.size(); ++i) {
    const Observation& seen = observations_[i];
    const double explained = std::inner_product(belief.weights.begin(), belief.weights.end(),
                                                seen.of.weights.begin(), 0.0);
    const double weight = (prior_covariance(belief, seen.of) - explained) / seen.deviation;
    belief.weights.push_back(weight);
    belief.mean += weight * seen.surprise;
    belief.variance -= weight * weight;
  }
}

}  // namespace moesim::detail
