#include <bit>

#include "models/routing/router.hpp"

namespace moesim {

ExpertId Preference::next() {
  while (!recorded_.empty()) {
    const ExpertId expert = recorded_.front();
    recorded_ = recorded_.subspan(1);
    if (weights_[expert] > 0) return take(expert);
  }
  while (draws_ < rules_.max_draws) {
    const ExpertId expert = draw_expert(rules_, token_, draws_++);
    if (allowed(expert)) return take(expert);
  }
  const ExpertId expert = scan();
  if (expert != kNoExpert) return expert;
  rules_.groups_per_token = ~0U;  // its own groups are used up
  return scan();
}

bool Preference::allowed(ExpertId expert) const {
  if (taken_[expert] || weights_[expert] <= 0) return false;
  return (open_groups_ >> rules_.group_of(expert) & 1) != 0 ||
         static_cast<std::uint32_t>(std::popcount(open_groups_)) < rules_.groups_per_token;
}

ExpertId Preference::take(ExpertId expert) {
  taken_[expert] = true;
  open_groups_ |= 1U << rules_.group_of(expert);
  return expert;
}

// One draw by weight among the experts still allowed.
ExpertId Preference::scan() {
  const auto count = static_cast<ExpertId>(weights_.size());
  double total = 0;
  for (ExpertId expert = 0; expert < count; ++expert)
    total += allowed(expert) ? weights_[expert] : 0;
  double remaining = total * Rng{hash_pair(token_.own, rules_.salt + draws_++)}.uniform();
  ExpertId found = kNoExpert;
  for (ExpertId expert = 0; expert < count && remaining > 0; ++expert) {
    if (!allowed(expert)) continue;
    found = expert;
    remaining -= weights_[expert];
  }
  return found == kNoExpert ? found : take(found);
}

}  // namespace moesim
