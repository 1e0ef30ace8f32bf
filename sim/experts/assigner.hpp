// From the router's choices to the experts that really serve each token.
#pragma once

#include <span>
#include <vector>

#include "sim/experts/outcome.hpp"
#include "sim/experts/pass.hpp"
#include "sim/experts/residency.hpp"

namespace moesim {

// Copies of an expert that have stopped, and that tokens are still sent to.
struct SilentCopies {
  int expert = 0;
  int copies = 0;
};

struct LayerState {
  int index = 0;
  const detail::ExpertLocations* homes = nullptr;  // read through locations()
  std::span<const SilentCopies> silent;
  ResidentExperts* stand_ins = nullptr;  // set if missing experts are replaced, not waited for

  const detail::ExpertLocations& locations() const { return *homes; }
};

// Decides which experts serve each token of one layer: the router's choice, and then soft
// selection, stand-ins, capacity and faults, in that order.
class Assigner final : TokenScores {
 public:
  Assigner(const Scenario& scenario, int ranks, const Router& router);

  // Adds to `surplus`, if it is not empty, the experts that each token got beyond the model's k.
  AssignmentCounts assign(const Pass& pass, const TokenBatch& tokens, const LayerState& layer,
                          std::span<int> surplus);
  // Only what each expert is asked for.
  std::span<const int> count_asked(const TokenBatch& tokens, int layer, int top_k);

  // Of the last call: [slot][token], and for each expert what the router asked and what it serves.
  std::span<const ExpertId> choices() const { return choices_; }
  std::span<const int> asked() const { return asked_; }
  std::span<const int> served() const { return altered_ ? served_ : asked_; }

 private:
  double gate(int token, int slot) override;
  ExpertId next_best(int token) override;
  std::uint32_t ticket(int token, int slot) override;

  int select_softly(const SoftSelection& soft);
  void replace_missing(AssignmentCounts& counts);
  void limit(const Capacity& capacity, const Pass& pass, AssignmentCounts& counts);
  void lose_silently(AssignmentCounts& counts);
  void count_losses(AssignmentCounts& counts, std::span<int> surplus) const;
  void begin_altering();
  int count_rows(std::vector<int>& rows) const;

  const Scenario* scenario_;
  int ranks_;
  const Router* router_;

  const TokenBatch* tokens_ = nullptr;
  LayerState layer_;
  int size_ = 0;
  int top_k_ = 0;
  int slots_ = 0;  // one more than k with soft selection
  bool altered_ = false;
  std::vector<ExpertId> choices_;
  std::vector<ExpertId> original_;
  std::vector<int> asked_;
  std::vector<int> served_;
  std::vector<int> holders_;
  std::vector<int> preference_of_;  // by token, into `preferences_`
  std::vector<Preference> preferences_;
  std::vector<double> gates_;  // [token][slot]; negative until worked out
  std::vector<ExpertId> ranked_;
};

}  // namespace moesim
