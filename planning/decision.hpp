// Picks among assessed plans, and finds which changes of price or traffic would alter the pick.
#pragma once

#include "planning/assessment.hpp"

namespace moesim {

// A change to one input that makes another plan the cheapest.
struct Flip {
  std::string input;  // "price", "rent", "electricity", "service_life", "traffic" or "routing_skew"
  std::string plan;   // whose price or rent; empty for an input of all plans
  double factor = 1;
  std::string winner;  // empty if no plan is left
};

// Plans are numbered as they were given.
struct Decision {
  std::optional<std::size_t> favourite;  // the cheapest, if any plan meets the SLO and the limits
  // Those that tie with it, or would beat it if the loads were elsewhere in their intervals.
  std::vector<std::size_t> rivals;
  std::optional<std::size_t> nearest;  // if there is no favourite, and any plan runs
  std::vector<Flip> flips;

  std::optional<std::size_t> winner() const { return rivals.empty() ? favourite : std::nullopt; }
};

// Each plan's highest load, with the skew of routing multiplied by `factor`.
struct SkewedLoads {
  double factor = 1;
  std::vector<double> loads;
};

// Costs that differ by less are taken to be equal.
constexpr double kSameCost = 1.01;
// Inputs are moved by at most this factor, either way.
constexpr double kFarthestFlip = 4;

// Plans that carry the peak as they stand come before those that must grow. Of those,
// the cheapest at the demand wins; at the same cost, or with no demand, the cheapest for its load.
Decision decide(const std::vector<Assessment>& plans, const Demand& demand,
                const std::vector<SkewedLoads>& skews = {});

enum class Way { kBuy, kRent, kApi };

inline constexpr std::array<Choice<Way>, 3> kWays{{
    {"buy", "Own the hardware", Way::kBuy},
    {"rent", "Rent it", Way::kRent},
    {"api", "Pay an API for the tokens", Way::kApi},
}};

struct CheapestWay {
  Way way = Way::kBuy;
  std::size_t plan = 0;  // whose hardware, or whose API prices
  CashFlow cash_flow = {};
  bool beats_favourite = false;
};

// Weighs the favourite against the API and against renting any of the plans at its quote.
CheapestWay cheapest_way(std::span<const Assessment> plans, std::size_t favourite);

void describe(Fields& fields, Flip& flip);

}  // namespace moesim
