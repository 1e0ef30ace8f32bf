#include <algorithm>

#include "calibration/kernels/stages/reference.hpp"

namespace moesim::kernels {
namespace {

int attempts_of(const Capacity& capacity, int top_k, int experts) {
  if (capacity.overflow == OverflowAction::kDrop) return 0;
  return std::min(capacity.attempts, experts - top_k);
}

OverflowRound::Priority priority_of(Loser loser) {
  if (loser == Loser::kLatest) return OverflowRound::Priority::kEarliest;
  return loser == Loser::kRandom ? OverflowRound::Priority::kLottery
                                 : OverflowRound::Priority::kHighestGate;
}

// The device's scores, as the simulator asks for them. kNone narrows to kNoExpert.
class DeviceScores : public TokenScores {
 public:
  DeviceScores(Device& device, const OverflowRound& round)
      : round_(round),
        ranking_(fetch(device, round.ranking, std::int64_t{round.tokens} * round.depth)),
        gates_(fetch(device, round.gates, round.tokens * round.top_k)),
        offered_(round.tokens, round.top_k) {}

  ExpertId at(int token, int place) const {
    return place < round_.depth ? ranking_[std::int64_t{token} * round_.depth + place] : kNoExpert;
  }
  double gate(int token, int slot) override { return gates_[token * round_.top_k + slot]; }
  ExpertId next_best(int token) override { return at(token, offered_[token]++); }
  std::uint32_t ticket(int token, int slot) override {
    return round_.ticket(token * round_.top_k + slot);
  }

 private:
  OverflowRound round_;
  std::vector<int> ranking_;
  std::vector<float> gates_;
  std::vector<int> offered_;
};

bool agrees_with_simulator(Device& device, const OverflowRound& round, int per_holder, Loser loser,
                           int attempts) {
  DeviceScores scores(device, round);
  const int assignments = round.tokens * round.top_k;
  const auto by_slot = [&](int a) { return a % round.top_k * round.tokens + a / round.top_k; };
  std::vector<ExpertId> expected(assignments);
  for (int a = 0; a < assignments; ++a) {
    expected[by_slot(a)] = scores.at(a / round.top_k, a % round.top_k);
  }
  std::vector<int> holder_of(round.holders * per_holder);
  for (std::size_t e = 0; e < holder_of.size(); ++e)
    holder_of[e] = static_cast<int>(e) / per_holder;
  enforce_capacity(expected, round.tokens, holder_of,
                   std::vector<int>(round.holders, round.capacity), loser, attempts, scores);
  const std::vector<int> got = fetch(device, round.choices, assignments);
  for (int a = 0; a < assignments; ++a) {
    if (static_cast<ExpertId>(got[a]) != expected[by_slot(a)]) return false;
  }
  return true;
}

}  // namespace

int ranking_depth(const Capacity& capacity, int top_k, int experts) {
  return std::min(experts, top_k * (1 + attempts_of(capacity, top_k, experts)));
}

Stage overflow_stage(Workspace& space, const SelectExperts& selection, const Capacity& capacity,
                     int gpus, int* choices) {
  const int tokens = selection.logits.rows;
  const int experts = selection.logits.columns;
  const int assignments = tokens * selection.top_k;
  const int holders = capacity.scope == CapacityScope::kGpu ? gpus : experts;
  const int per_holder = experts / holders;
  const int attempts = attempts_of(capacity, selection.top_k, experts);
  OverflowRound round{
      .tokens = tokens,
      .top_k = selection.top_k,
      .depth = selection.depth,
      .ranking = selection.ranking,
      .gates = selection.gates,
      .holders = holders,
      .capacity = capacity_of(capacity, selection.top_k, tokens, experts, per_holder),
      .priority = priority_of(capacity.loser),
      .seed = space.fresh_seed(),
      .offered = space.array<int>(tokens),
      .offers = space.array<int>(assignments),
      .room = space.array<int>(holders),
      .choices = choices};
  const SortByExpert sort{round.offers,
                          assignments,
                          holders,
                          per_holder,
                          space.array<int>(holders + 1),
                          space.array<int>(assignments),
                          space.array<int>(assignments)};
  Kernels kernels;
  for (int attempt = 0; attempt <= attempts; ++attempt) {
    round.first = attempt == 0;
    kernels.insert(kernels.end(),
                   {MakeOffers{round}, sort, AdmitOffers{round, sort.offsets, sort.order}});
  }
  const auto error = [=](Device& device) {
    return agrees_with_simulator(device, round, per_holder, capacity.loser, attempts) ? 0 : kWrong;
  };
  return {"capacity", kernels, {as_output(choices, assignments)}, error};
}

}  // namespace moesim::kernels
