// Holds new prompts back while a replica decodes, so that fewer of its steps are slowed by them.
#pragma once

#include <span>

#include "sim/scenario/engine_release.hpp"
#include "sim/scheduling/scheduler.hpp"

namespace moesim::detail {

class PromptGate {
 public:
  PromptGate(PromptWait rule, int steps)
      : rule_(steps > 0 ? rule : PromptWait::kNone), steps_(steps) {}

  // Call as each step is planned. Of the requests that were queued by `horizon`, those queued by
  // the time returned may start.
  Duration admits_until(std::span<Scheduler* const> ranks, Duration horizon) {
    return rule_ == PromptWait::kNone ? horizon : decide(ranks, horizon);
  }

  bool always_open() const { return rule_ == PromptWait::kNone; }

 private:
  Duration decide(std::span<Scheduler* const> ranks, Duration horizon);

  PromptWait rule_;
  int steps_;
  int held_ = 0;  // steps since it was last open
  Duration opened_at_{};
};

}  // namespace moesim::detail
