#include "sim/execution/frontend.hpp"

#include <algorithm>

#include "sim/evidence/evidence.hpp"

namespace moesim::detail {

Frontend::Frontend(const Scenario& resolved) {
  const Pool& pool = *entry_pool(resolved.deployment).pool;
  const EngineCosts& costs = profile_of(pool).engine_costs;
  const TermValues factors = term_factors(resolved, pool);
  free_at_.resize(static_cast<std::size_t>(pool.replicas) * pool.dp);
  latency_ = milliseconds(costs.frontend_ms) * factors[term::kFrontend];
  token_latency_ = microseconds(costs.frontend_token_us) * factors[term::kTokenising];
  if (resolved.model.vision) return;  // no language server's work
  work_ = microseconds(costs.intake_us) * factors[term::kIntake];
  token_work_ = microseconds(costs.intake_token_us) * factors[term::kTokenising];
  if (!resolved.workload.warmed_up)
    warm_up_ = milliseconds(costs.warm_up_ms) * factors[term::kWarmUp];
  std::ranges::fill(free_at_, warm_up_);
  if (hands_on_kv(resolved.deployment))
    hand_off_ = milliseconds(costs.hand_off_ms) * factors[term::kHandOff];
}

Seconds Frontend::take(int prompt_tokens, Duration now) {
  Seconds& free_at = free_at_[next_];
  if (++next_ == free_at_.size()) next_ = 0;
  const Seconds inside =
      std::max(Seconds{}, Seconds{free_at - now}) + work_ + token_work_ * prompt_tokens;
  free_at = now + inside;
  return inside + latency_ + token_latency_ * prompt_tokens;
}

TermValues Frontend::terms(double prompt_tokens) const {
  TermValues terms{};
  terms[term::kFrontend] = latency_.count();
  terms[term::kIntake] = work_.count();
  terms[term::kTokenising] = (token_work_ + token_latency_).count() * prompt_tokens;
  terms[term::kHandOff] = hand_off_.count();
  terms[term::kWarmUp] = warm_up_.count();
  return terms;
}

}  // namespace moesim::detail
