// Expert capacity, and what becomes of the assignments beyond it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/fields.hpp"
#include "models/routing/draw.hpp"

namespace moesim {

enum class Rounding { kNearest, kUp };
enum class CapacityScope { kExpert, kGpu };
enum class Loser { kLatest, kLowestGate, kRandom };
enum class OverflowAction { kReroute, kDrop };

constexpr int kEveryExpert = kMaxRoutedExperts;

// The scenario's "capacity".
struct Capacity {
  double factor = 1;
  std::optional<int> fixed;
  int minimum = 1;
  Rounding rounding = Rounding::kNearest;
  CapacityScope scope = CapacityScope::kExpert;
  Loser loser = Loser::kLatest;
  OverflowAction overflow = OverflowAction::kReroute;
  int attempts = 1;
};

void describe(Fields& fields, Capacity& capacity);

// Assignments that a holder of `held` of the `experts` takes in a step: k N f held / E.
int capacity_of(const Capacity& capacity, int top_k, int tokens, int experts, double held = 1);

// What overflow needs to know of a layer's scores.
class TokenScores {
 public:
  virtual ~TokenScores() = default;
  // The gate weight of a token's original choice.
  virtual double gate(int token, int slot) = 0;
  // The token's best expert that it has not yet offered, or kNoExpert.
  virtual ExpertId next_best(int token) = 0;
  // A fair lottery ticket.
  virtual std::uint32_t ticket(int token, int slot) = 0;
};

struct OverflowCounts {
  int rerouted = 0;  // taken by another expert
  int dropped = 0;
  double gate_moved = 0;
  double gate_lost = 0;
};

// Work goes in rounds. In the first each token offers its choices; in each later one, every
// assignment that lost offers its token's next-best expert. A holder accepts offers up to its room.
//
// `choices` is [slot][token]; a dropped one becomes kNoExpert. `holder_of` maps an expert to its
// entry in `room`: itself, or its GPU.
OverflowCounts enforce_capacity(std::span<ExpertId> choices, int tokens,
                                std::span<const int> holder_of, std::vector<int> room, Loser loser,
                                int attempts, TokenScores& scores);

}  // namespace moesim
