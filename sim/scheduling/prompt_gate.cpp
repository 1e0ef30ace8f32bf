#include "sim/scheduling/prompt_gate.hpp"

#include <algorithm>

namespace moesim::detail {

Duration PromptGate::decide(std::span<Scheduler* const> ranks, Duration horizon) {
  const auto decodes = [](const Scheduler* rank) { return rank->has_decodes(); };
  const auto has_waiting = [](const Scheduler* rank) { return rank->waiting() > 0; };
  // SGLang counts only decode steps, and looks at once after a step with prompts.
  const auto had_prompts = [](const Scheduler* rank) { return rank->step().prompt_tokens > 0; };
  bool holds = std::ranges::any_of(ranks, decodes) && held_ + 1 < steps_;
  if (rule_ == PromptWait::kPoll) holds = holds && std::ranges::none_of(ranks, had_prompts);
  if (rule_ == PromptWait::kTogether) {
    holds = std::ranges::all_of(ranks, decodes) && held_ < steps_ &&
            std::ranges::any_of(ranks, has_waiting) && !std::ranges::all_of(ranks, has_waiting);
  }
  if (!holds) {
    held_ = 0;
    return opened_at_ = horizon;
  }
  ++held_;
  return rule_ == PromptWait::kPoll ? opened_at_ : Duration::min();
}

}  // namespace moesim::detail
