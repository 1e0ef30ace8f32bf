// What a search has learnt from its trials about how far the estimate is off for each design.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "planning/search/space.hpp"

namespace moesim::detail {

// What all pools of a deployment have in common, beside how the model is stored.
struct Stack {
  int fabric = 0;  // among those on offer
  Engine engine = Engine::kVllm;
  int drafts = 0;  // likewise

  auto operator<=>(const Stack&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A Gaussian process over log(simulated speed / estimated speed). Two designs share the part of the
// error that goes with each trait that they have in common, so one trial informs on many.
class SpeedBeliefs {
 public:
  static constexpr std::size_t kTraits = 11;

  struct Belief {
    double mean = 0;
    double variance = 0;
    std::array<std::size_t, kTraits> traits = {};
    std::vector<double> weights = {};  // one for each observation that it has taken in
  };

  Belief about(const Stack& stack, const ReplicaDesign& design) const;
  // `of` is up to date. `noise` is the observation's standard deviation.
  void observe(const Belief& of, double log_speed, double noise);
  void update(Belief& belief) const;

 private:
  struct Observation {
    Belief of;
    double deviation;
    double surprise;  // in deviations
  };
  std::vector<Observation> observations_;
};

}  // namespace moesim::detail
