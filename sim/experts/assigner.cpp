#include "sim/experts/assigner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/routing/health.hpp"

namespace moesim {

Assigner::Assigner(const Scenario& scenario, int ranks, const Router& router)
    : scenario_(&scenario), ranks_(ranks), router_(&router), holders_(router.experts()) {}

AssignmentCounts Assigner::assign(const Pass& pass, const TokenBatch& tokens,
                                  const LayerState& layer, std::span<int> surplus) {
  const std::optional<SoftSelection>& soft = scenario_->routing.soft_selection;
  tokens_ = &tokens;
  layer_ = layer;
  size_ = static_cast<int>(tokens.size());
  top_k_ = pass.top_k;
  slots_ = std::min(top_k_ + (soft ? 1 : 0), router_->experts());
  altered_ = false;
  router_->choose(tokens, layer.index, slots_, choices_);

  AssignmentCounts counts;
  if (soft && slots_ > top_k_) counts.extra = select_softly(*soft);
  counts.asked = 1.0 * size_ * top_k_ + counts.extra;
  int served = count_rows(asked_);
  if (layer.stand_ins != nullptr) replace_missing(counts);
  if (scenario_->capacity) limit(*scenario_->capacity, pass, counts);
  if (!layer.silent.empty()) lose_silently(counts);
  if (altered_) served = count_rows(served_);
  counts.dropped = counts.asked - served;  // also where the router ran out of candidates
  if (counts.dropped > 0 || slots_ != router_->top_k()) count_losses(counts, surplus);
  return counts;
}

std::span<const int> Assigner::count_asked(const TokenBatch& tokens, int layer, int top_k) {
  router_->choose(tokens, layer, top_k, choices_);
  count_rows(asked_);
  return asked_;
}

// Returns their sum. kNoExpert is counted in a spare entry, which spares the loop a branch.
int Assigner::count_rows(std::vector<int>& rows) const {
  const auto experts = static_cast<ExpertId>(router_->experts());
  rows.assign(experts + 1, 0);
  for (const ExpertId expert : choices_) ++rows[std::min(expert, experts)];
  const int unserved = rows.back();
  rows.pop_back();
  return static_cast<int>(choices_.size()) - unserved;
}

int Assigner::select_softly(const SoftSelection& soft) {
  int taken = 0;
  std::vector<double> scores(slots_);
  ranked_.resize(slots_);
  for (int token = 0; token < size_; ++token) {
    for (int slot = 0; slot < slots_; ++slot) ranked_[slot] = choices_[slot * size_ + token];
    ExpertId& extra = choices_[top_k_ * size_ + token];
    if (extra == kNoExpert) continue;
    bool takes = ticket(token, -1) < soft.probability * 0x1p32;
    if (takes) {
      router_->scores((*tokens_)[token], layer_.index, ranked_, scores);
      takes = (scores[top_k_ - 1] - scores[top_k_]) / scenario_->routing.temperature < soft.margin;
    }
    taken += takes ? 1 : 0;
    if (!takes) extra = kNoExpert;
  }
  return taken;
}

void Assigner::begin_altering() {
  if (altered_) return;
  altered_ = true;
  original_ = choices_;
  preference_of_.assign(size_, -1);
  preferences_.clear();
  gates_.assign(choices_.size(), -1);
}

void Assigner::replace_missing(AssignmentCounts& counts) {
  ResidentExperts& resident = *layer_.stand_ins;
  for (int slot = 0; slot < slots_; ++slot) {
    for (int token = 0; token < size_; ++token) {
      ExpertId& expert = choices_[slot * size_ + token];
      if (expert == kNoExpert || resident.holds(layer_.index, expert)) continue;
      begin_altering();
      resident.fetch(layer_.index, expert);
      expert = next_best(token);
      counts.stand_ins += expert != kNoExpert ? 1 : 0;
      (expert != kNoExpert ? counts.gate_moved : counts.gate_lost) += gate(token, slot);
    }
  }
}

// Each working copy of an expert has a capacity. By GPU, they all count at its first.
void Assigner::limit(const Capacity& capacity, const Pass& pass, AssignmentCounts& counts) {
  const int experts = router_->experts();
  const bool by_gpu = capacity.scope == CapacityScope::kGpu;
  std::vector<int> room(by_gpu ? ranks_ : experts);
  for (int expert = 0; expert < experts; ++expert) {
    holders_[expert] = by_gpu ? layer_.locations().all(expert).front() : expert;
    room[holders_[expert]] += std::max<int>(1, layer_.locations().working(expert).size());
  }
  const int each = capacity_of(capacity, top_k_, pass.capacity_tokens(), experts);
  bool overflows = by_gpu || altered_;
  for (std::size_t holder = 0; holder < room.size(); ++holder) {
    int& held = room[holder];
    held = by_gpu ? capacity_of(capacity, top_k_, pass.capacity_tokens(), experts, held)
                  : static_cast<int>(std::min(1e9, 1.0 * held * each));
    counts.capacity += held;
    overflows = overflows || asked_[holder] > held;
  }
  if (!overflows) return;
  begin_altering();
  const int attempts = capacity.overflow == OverflowAction::kDrop ? 0 : capacity.attempts;
  const OverflowCounts overflow =
      enforce_capacity(choices_, size_, holders_, std::move(room), capacity.loser, attempts, *this);
  counts.rerouted = overflow.rerouted;
  counts.gate_moved += overflow.gate_moved;
  counts.gate_lost += overflow.gate_lost;
}

void Assigner::lose_silently(AssignmentCounts& counts) {
  begin_altering();
  for (const SilentCopies& silent : layer_.silent) {
    const std::uint32_t addressed =
        silent.copies + layer_.locations().working(silent.expert).size();
    for (int i = 0; i < std::ssize(choices_); ++i) {
      const int token = i % size_;
      if (choices_[i] != silent.expert) continue;
      if (static_cast<int>(ticket(token, -2) % addressed) >= silent.copies) continue;
      choices_[i] = kNoExpert;
      ++counts.lost_to_faults;
      counts.gate_lost += gate(token, i / size_);
    }
  }
}

void Assigner::count_losses(AssignmentCounts& counts, std::span<int> surplus) const {
  const std::vector<ExpertId>& chosen = altered_ ? original_ : choices_;
  for (int token = 0; token < size_; ++token) {
    int served = 0;
    for (int slot = 0; slot < slots_; ++slot) served += choices_[slot * size_ + token] != kNoExpert;
    const bool extra = slots_ > top_k_ && chosen[top_k_ * size_ + token] != kNoExpert;
    counts.tokens_hit += served < top_k_ + (extra ? 1 : 0);
    counts.tokens_unserved += served == 0;
    if (!surplus.empty()) surplus[token] += served - router_->top_k();
  }
}

double Assigner::gate(int token, int slot) {
  const std::span<double> gates(gates_.data() + static_cast<std::size_t>(token) * slots_, slots_);
  if (gates[0] >= 0) return gates[slot];
  ranked_.resize(slots_);
  for (int i = 0; i < slots_; ++i) ranked_[i] = original_[i * size_ + token];
  router_->scores((*tokens_)[token], layer_.index, ranked_, gates);
  if (scenario_->model.experts.scoring == Scoring::kSoftmax) {
    softmax(gates, scenario_->routing.temperature);
  } else {
    for (double& value : gates) value = 1 / (1 + std::exp(-value / scenario_->routing.temperature));
    const double total = std::accumulate(gates.begin(), gates.end(), 1e-300);
    for (double& value : gates) value /= total;
  }
  return gates[slot];
}

ExpertId Assigner::next_best(int token) {
  if (preference_of_[token] < 0) {
    preference_of_[token] = static_cast<int>(preferences_.size());
    Preference& order =
        preferences_.emplace_back(router_->preference((*tokens_)[token], layer_.index));
    for (int slot = 0; slot < slots_ && original_[slot * size_ + token] != kNoExpert; ++slot)
      order.next();
  }
  Preference& order = preferences_[preference_of_[token]];
  for (;;) {
    const ExpertId expert = order.next();
    if (expert == kNoExpert || layer_.stand_ins == nullptr ||
        layer_.stand_ins->holds(layer_.index, expert)) {
      return expert;
    }
  }
}

std::uint32_t Assigner::ticket(int token, int slot) {
  return hash_pair(hash_pair(tokens_->own[token], layer_.index), slot) >> 32;
}

}  // namespace moesim
