// The servers between the clients and the schedulers, which parse and tokenise each request.
#pragma once

#include <vector>

#include "sim/evidence/terms.hpp"
#include "sim/scenario/scenario.hpp"

namespace moesim::detail {

// There is one server for each attention rank that takes requests in. Each works on one request at
// a time, so requests that come together reach the scheduler apart.
class Frontend {
 public:
  explicit Frontend(const Scenario& resolved);

  // From a request's arrival until it is in a scheduler's queue.
  Seconds take(int prompt_tokens, Duration now);
  // From the end of its prompt in a prefill pool until it is in a decode pool's queue.
  Seconds hand_off() const { return hand_off_; }
  // Seconds of the terms outside steps, for a request that finds no other. Only the first ones
  // wait for the warm-up.
  TermValues terms(double prompt_tokens) const;

 private:
  Seconds latency_{};
  Seconds token_latency_{};
  Seconds work_{};
  Seconds token_work_{};
  Seconds hand_off_{};
  Seconds warm_up_{};
  std::vector<Seconds> free_at_;
  std::size_t next_ = 0;
};

}  // namespace moesim::detail
