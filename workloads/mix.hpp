#pragma once

#include "workloads/sessions.hpp"
#include "workloads/workload.hpp"

namespace moesim {

// Makes the requests of a workload's classes. Each draws from a stream of its own, so that the nth
// is the same at any rate and on any hardware, until the mix changes.
class RequestMix {
 public:
  RequestMix(const Workload& workload, Seed seed);

  // A request with a class and a topic, but no lengths yet. Without `named`, shares decide.
  Request classified(std::int64_t id, Duration arrival, std::optional<int> named = {}) const;
  // A lone request, or a conversation's first turn; the later turns take the ids after it.
  Request opening(std::int64_t id, Duration arrival) const;
  // In the request's whole conversation.
  int turns(const Request& request) const;
  Request next_turn(const Request& ended, Duration now) const;

  // Whether its class has sub-agents. Then its conversation is not made a turn at a time, but
  // whole.
  bool forks(const Request& request) const;
  detail::Session with_sub_agents(const Request& opening, std::int64_t most_requests) const;

 private:
  enum Draw : std::uint64_t { kClass, kLengths, kTurns, kSystemPrompt, kPause, kContent, kFork };

  Rng stream(std::int64_t id, Draw draw) const;
  const std::vector<double>& shares_at(Duration time) const;
  void draw_lengths(Request& request, int prefix_tokens) const;
  void name_blocks(Request& request) const;
  void add_sub_agent(const SubAgents& agents, const Length& think_time_s, int parent,
                     std::int64_t most_requests, detail::Session& session) const;

  std::vector<RequestClass> classes_;
  std::vector<int> domains_;
  std::vector<MixChange> mixes_;  // the first is at time 0
  std::uint64_t key_;
};

}  // namespace moesim
