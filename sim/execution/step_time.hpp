// The parts into which a step's time is divided, in results and timelines.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "core/units.hpp"

namespace moesim {

// Where the time of a step goes. The parts do not overlap.
struct StepTime {
  Seconds attention{};
  Seconds experts{};
  Seconds dense{};
  Seconds communication{};
  Seconds straggling{};
  Seconds loading{};
  Seconds overhead{};

  Seconds compute() const { return attention + experts + dense + straggling; }
  Seconds total() const { return compute() + communication + loading + overhead; }

  void add(const StepTime& other, double times = 1) {
    attention += other.attention * times;
    experts += other.experts * times;
    dense += other.dense * times;
    communication += other.communication * times;
    straggling += other.straggling * times;
    loading += other.loading * times;
    overhead += other.overhead * times;
  }
};

struct StepPart {
  std::string_view name;
  std::string_view help;
  Seconds StepTime::*time;
};

inline constexpr std::array<StepPart, 7> kStepParts{{
    {"attention", "Attention and its projections", &StepTime::attention},
    {"experts", "Routed experts, on the average rank", &StepTime::experts},
    {"dense", "Dense FFNs, shared experts, routers, norms and the output head", &StepTime::dense},
    {"communication", "Collectives that nothing hides", &StepTime::communication},
    {"slowest_rank", "Waiting for the slowest rank or pipeline stage", &StepTime::straggling},
    {"loading", "Waiting for weights to load or move", &StepTime::loading},
    {"overhead", "Scheduling, kernel launches and sampling", &StepTime::overhead},
}};

inline const StepPart& largest_part_of(const StepTime& time) {
  return *std::ranges::max_element(kStepParts, {},
                                   [&](const StepPart& part) { return time.*part.time; });
}

}  // namespace moesim
