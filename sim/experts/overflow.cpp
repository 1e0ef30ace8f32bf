#include "sim/experts/overflow.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace moesim {
namespace {

constexpr std::array<Choice<Rounding>, 2> kRoundings{{
    {"nearest", "To the nearest whole assignment", Rounding::kNearest},
    {"up", "Up, as DeepSpeed and Megatron do", Rounding::kUp},
}};

constexpr std::array<Choice<CapacityScope>, 2> kScopes{{
    {"expert", "Each expert has a capacity", CapacityScope::kExpert},
    {"gpu", "The experts of a GPU share theirs", CapacityScope::kGpu},
}};

constexpr std::array<Choice<Loser>, 3> kLosers{{
    {"latest", "The latest tokens of the batch", Loser::kLatest},
    {"lowest_gate", "The assignments with the lowest gate weight", Loser::kLowestGate},
    {"random", "Any, at random", Loser::kRandom},
}};

constexpr std::array<Choice<OverflowAction>, 2> kActions{{
    {"reroute", "Try the token's next-best experts, then drop", OverflowAction::kReroute},
    {"drop", "Drop the assignment at once", OverflowAction::kDrop},
}};

struct Offer {
  int token;
  int slot;
  int holder;
  bool outranked = false;
};

// Where a holder has room for only some of its offers, marks those beyond the best.
void rank_contested(std::vector<Offer>& offers, const std::vector<int>& room, Loser loser,
                    TokenScores& scores) {
  std::vector<int> ends(room.size() + 1);
  for (const Offer& offer : offers) ends[offer.holder + 1] += room[offer.holder] > 0;
  for (std::size_t holder = 0; holder < room.size(); ++holder) {
    const int offered = ends[holder + 1];
    ends[holder + 1] = ends[holder] + (offered > room[holder] ? offered : 0);
  }
  std::vector<std::pair<double, int>> ranks(ends.back());  // by holder; the lowest is the best
  std::vector<int> next = ends;
  for (int i = 0; i < std::ssize(offers); ++i) {
    const Offer& offer = offers[i];
    if (ends[offer.holder] == ends[offer.holder + 1]) continue;
    ranks[next[offer.holder]++] = {loser == Loser::kRandom ? scores.ticket(offer.token, offer.slot)
                                                           : -scores.gate(offer.token, offer.slot),
                                   i};
  }
  for (std::size_t holder = 0; holder < room.size(); ++holder) {
    if (ends[holder] == ends[holder + 1]) continue;
    const auto losers = ranks.begin() + ends[holder] + room[holder];
    const auto end = ranks.begin() + ends[holder + 1];
    std::nth_element(ranks.begin() + ends[holder], losers, end);
    std::for_each(losers, end, [&](const auto& rank) { offers[rank.second].outranked = true; });
  }
}

// Takes accepted offers out of `room`, and leaves the refused ones in `offers`, in batch order.
void keep_refused(std::vector<Offer>& offers, std::vector<int>& room, Loser loser,
                  TokenScores& scores) {
  if (loser != Loser::kLatest) rank_contested(offers, room, loser, scores);
  std::size_t refused = 0;
  for (Offer& offer : offers) {
    if (!std::exchange(offer.outranked, false) && room[offer.holder] > 0) {
      --room[offer.holder];
    } else {
      offers[refused++] = offer;
    }
  }
  offers.resize(refused);
}

// Accepts at once all that go to a holder with room for them, and returns the others.
std::vector<Offer> contested_offers(std::span<const ExpertId> choices, int tokens,
                                    std::span<const int> holder_of, std::vector<int>& room) {
  std::vector<int> asked(room.size());
  for (const ExpertId expert : choices) {
    if (expert != kNoExpert) ++asked[holder_of[expert]];
  }
  bool any = false;
  for (std::size_t holder = 0; holder < room.size(); ++holder) {
    if (asked[holder] <= room[holder]) room[holder] -= std::exchange(asked[holder], 0);
    any = any || asked[holder] > 0;
  }
  std::vector<Offer> offers;
  const int slots = static_cast<int>(choices.size()) / tokens;
  for (int token = 0; any && token < tokens; ++token) {
    for (int slot = 0; slot < slots; ++slot) {
      const ExpertId expert = choices[slot * tokens + token];
      if (expert != kNoExpert && asked[holder_of[expert]] > 0) {
        offers.push_back({token, slot, holder_of[expert]});
      }
    }
  }
  return offers;
}

}  // namespace

void describe(Fields& fields, Capacity& capacity) {
  fields.integer({"fixed", "Assignments an expert takes in a step, whatever the batch"},
                 capacity.fixed, {1, 1e9});
  for (const std::string_view name : {"factor", "minimum", "rounding"}) {
    fields.check(!capacity.fixed || !fields.present(name, false), name,
                 "has no effect beside \"fixed\"; remove one of them");
  }
  if (!capacity.fixed || fields.listing()) {
    fields.number({"factor",
                   "The capacity factor f: an expert takes C = k N f / E assignments in a step of "
                   "N tokens, with top-k of E experts"},
                  capacity.factor, {1e-3, 1e4});
    fields.integer({"minimum", "The smallest capacity C that an expert may have"}, capacity.minimum,
                   {0, 1e9});
    fields.choice({"rounding", "How C becomes a whole number"}, capacity.rounding, kRoundings);
  }
  fields.choice({"scope", "What has a capacity"}, capacity.scope, kScopes);
  fields.choice({"loser", "Which assignments overflow when an expert is full"}, capacity.loser,
                kLosers);
  fields.choice({"overflow", "What happens to an assignment over capacity"}, capacity.overflow,
                kActions);
  const bool reroutes = capacity.overflow == OverflowAction::kReroute;
  if (fields.present("attempts", reroutes)) {
    fields.check(reroutes, "attempts", R"(needs "overflow": "reroute"; set that, or remove it)");
    fields.integer_or({"attempts", "Next-best experts to try; \"all\" tries every one"},
                      capacity.attempts, {1, kEveryExpert}, "all", kEveryExpert);
  }
}

int capacity_of(const Capacity& capacity, int top_k, int tokens, int experts, double held) {
  constexpr double kMost = 2e9;
  if (capacity.fixed) return static_cast<int>(std::min(kMost, std::round(*capacity.fixed * held)));
  constexpr double kSlack = 1e-9;  // 1.1 has no exact binary form, yet 10 x 1.1 must round up to 11
  const double share = capacity.factor * top_k * tokens * held / experts;
  const double whole = capacity.rounding == Rounding::kUp ? std::ceil(share - kSlack)
                                                          : std::floor(share + 0.5 + kSlack);
  return static_cast<int>(std::clamp<double>(whole, capacity.minimum, kMost));
}

OverflowCounts enforce_capacity(std::span<ExpertId> choices, int tokens,
                                std::span<const int> holder_of, std::vector<int> room, Loser loser,
                                int attempts, TokenScores& scores) {
  std::vector<Offer> offers = contested_offers(choices, tokens, holder_of, room);
  keep_refused(offers, room, loser, scores);
  const std::vector<Offer> displaced = offers;
  const auto choice = [&](const Offer& offer) -> ExpertId& {
    return choices[offer.slot * tokens + offer.token];
  };
  const auto any_room = [&] {
    return std::any_of(room.begin(), room.end(), [](int left) { return left > 0; });
  };
  for (int round = 0; round < attempts && !offers.empty() && any_room(); ++round) {
    for (const Offer& offer : offers) choice(offer) = scores.next_best(offer.token);
    std::erase_if(offers, [&](const Offer& offer) { return choice(offer) == kNoExpert; });
    for (Offer& offer : offers) offer.holder = holder_of[choice(offer)];
    keep_refused(offers, room, loser, scores);
  }
  for (const Offer& offer : offers) choice(offer) = kNoExpert;

  OverflowCounts counts;
  for (const Offer& offer : displaced) {
    const bool dropped = choice(offer) == kNoExpert;
    ++(dropped ? counts.dropped : counts.rerouted);
    (dropped ? counts.gate_lost : counts.gate_moved) += scores.gate(offer.token, offer.slot);
  }
  return counts;
}

}  // namespace moesim
