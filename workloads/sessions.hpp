// Sessions whose requests are all known at the start, and each wait for some of those before them.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "workloads/request.hpp"

namespace moesim::detail {

struct SessionStep {
  Request request;
  Seconds delay{};                  // after the last of those has ended
  std::vector<int> waits_for = {};  // earlier steps; the first holds the history of this one
};

// Its requests have consecutive ids. Only the first waits for nothing.
using Session = std::vector<SessionStep>;

class RunningSessions {
 public:
  // A request that would arrive after `end` is not sent, nor is any that waits for it.
  explicit RunningSessions(Seconds end) : end_(end) {}

  // Gives its first request.
  Request begin(Session session);
  bool holds(std::int64_t id) const;
  // Sets off what waited for that request. True if its session has now run to its end.
  bool end(std::int64_t id, Duration now);
  // The next request that has been set off.
  std::optional<Request> take();

 private:
  struct Wait {
    std::vector<int> followers;
    std::size_t ends_seen = 0;
    Duration last_end = Duration::min();
  };
  struct Running {
    Session steps;
    std::vector<Wait> waits;  // one for each step
    std::size_t sent = 1;
    std::size_t ended = 0;
  };

  Seconds end_;
  std::map<std::int64_t, Running, std::greater<>> running_;  // by the first id
  std::deque<Request> set_off_;
};

}  // namespace moesim::detail
