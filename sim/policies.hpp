// The decisions that a program can make for itself, in place of the scenario's: which rank takes a
// request, how a step is filled, and which cached prefix is evicted. Pass them to simulate().
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "core/random.hpp"
#include "sim/scheduling/rank_order.hpp"
#include "sim/scheduling/scheduler.hpp"

namespace moesim {

// A request, and the attention ranks that could take it: those of the replicas that are up.
struct RankChoice {
  const Sequence& sequence;
  std::span<const Scheduler* const> ranks;  // never empty
  std::size_t next_in_turn;                 // the one after the last that was chosen
  Rng& rng;
  const BalancerSettings& settings;
  detail::RankOrder* order = nullptr;  // of a large pool

  // As cheapest(), for a cost that is a pair of counts of the rank's requests or queued tokens. It
  // does not visit every rank of a large pool.
  std::size_t least_loaded(detail::RankOrder::Measure load) const {
    return order != nullptr ? order->least(load, next_in_turn) : cheapest(load);
  }

  // The rank of least `cost(const Scheduler&)`. Ties go to the next in turn.
  template <class Cost>
  std::size_t cheapest(const Cost& cost) const {
    std::size_t best = next_in_turn;
    auto least = cost(*ranks[best]);
    for (std::size_t i = next_in_turn + 1; i != next_in_turn + ranks.size(); ++i) {
      const std::size_t index = i < ranks.size() ? i : i - ranks.size();
      const auto value = cost(*ranks[index]);
      if (!(value < least)) continue;
      best = index;
      least = value;
    }
    return best;
  }
};

// Each pool has its own.
class BalancingPolicy {
 public:
  virtual ~BalancingPolicy() = default;
  // An index into `choice.ranks`.
  virtual std::size_t choose(const RankChoice& choice) = 0;
};

// One rank's step while it is being filled. Each call takes what the token budget, the limit on
// requests and the KV memory allow.
class StepBuilder {
 public:
  StepBuilder(Scheduler& rank, Duration now, Duration horizon)
      : rank_(&rank), now_(now), horizon_(horizon) {}

  const Scheduler& rank() const { return *rank_; }
  bool has_prompts() const { return !rank_->step().chunks.empty(); }

  // The next token of every decoding request, or of none if the budget does not hold them all.
  // Returns whether a request had to be preempted for their memory.
  bool add_decodes();
  // The next chunk of each prompt that has begun.
  void continue_prompts();
  // Waiting requests, in their order.
  void admit_waiting();
  // What follows may add at most this many tokens.
  void limit_tokens(int tokens);

 private:
  Scheduler* rank_;
  Duration now_;
  Duration horizon_;
};

// Each rank has its own.
class BatchingPolicy {
 public:
  virtual ~BatchingPolicy() = default;

  // A rank that has requests must run something, or they would wait for ever.
  virtual void fill(StepBuilder& step) = 0;
  // Whether a request starts only with memory for its whole reply, and so is never preempted.
  virtual bool leases_whole_reply() const { return false; }
  // Whether, after a step of decodes alone, it would plan the same again until something changes.
  // Such steps may then be taken many at once, and it is told their number in place of fill().
  virtual bool repeats() const { return false; }
  virtual void repeated(int /*steps*/) {}
  // KV tokens that must stay free if `newcomer` is to be admitted.
  virtual double headroom(const Scheduler& /*rank*/, const Sequence& /*newcomer*/) const {
    return 0;
  }
  // Within the lowest priority tier the greatest is preempted, and of equals the newest.
  virtual std::pair<int, int> preemption_order(const Request& /*request*/,
                                               int /*generated*/) const {
    return {};
  }
};

// Any that is left empty is the scenario's. A run makes its objects anew, so that runs share
// nothing.
struct Policies {
  std::function<std::unique_ptr<BalancingPolicy>()> balancing;
  std::function<std::unique_ptr<BatchingPolicy>()> batching;
  // How much it is worth to keep the blocks of a request that has let go of them. The least is
  // evicted first, and of equals the least recently used. A shared block has the worth of its last
  // user.
  std::function<double(const Request&)> retention;
};

}  // namespace moesim
