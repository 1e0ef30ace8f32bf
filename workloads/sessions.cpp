#include "workloads/sessions.hpp"

namespace moesim::detail {

Request RunningSessions::begin(Session session) {
  Request first = std::move(session.front().request);
  first.later_turns = static_cast<int>(session.size()) - 1;
  if (first.later_turns == 0) return first;
  std::vector<Wait> waits(session.size());
  for (int step = 1; step <= first.later_turns; ++step) {
    for (const int earlier : session[step].waits_for) waits[earlier].followers.push_back(step);
  }
  running_.emplace(first.id, Running{std::move(session), std::move(waits)});
  return first;
}

bool RunningSessions::holds(std::int64_t id) const {
  const auto found = running_.lower_bound(id);
  return found != running_.end() && id - found->first < std::ssize(found->second.steps);
}

bool RunningSessions::end(std::int64_t id, Duration now) {
  const auto found = running_.lower_bound(id);
  Running& session = found->second;
  for (const int follower : session.waits[id - found->first].followers) {
    SessionStep& step = session.steps[follower];
    Wait& wait = session.waits[follower];
    wait.last_end = std::max(wait.last_end, now);
    if (++wait.ends_seen < step.waits_for.size() || wait.last_end + step.delay > end_) continue;
    step.request.arrival = wait.last_end + std::chrono::round<Duration>(step.delay);
    set_off_.push_back(std::move(step.request));
    ++session.sent;
  }
  if (++session.ended < session.sent) return false;
  const bool whole = session.sent == session.steps.size();
  running_.erase(found);
  return whole;
}

std::optional<Request> RunningSessions::take() {
  if (set_off_.empty()) return {};
  Request request = std::move(set_off_.front());
  set_off_.pop_front();
  return request;
}

}  // namespace moesim::detail
