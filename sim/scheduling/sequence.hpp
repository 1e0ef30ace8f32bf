// The state of one request while it is simulated.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sim/execution/step_time.hpp"
#include "sim/scenario/kv_offload.hpp"
#include "workloads/request.hpp"

namespace moesim {

// The token whose route another token follows: itself, unless a route cache says otherwise.
struct RouteOrigin {
  std::uint64_t request = 0;
  std::uint64_t subject = 0;  // whose favourite experts apply
  int position = 0;
};

// What the routing controls have decided about a request.
struct RoutingTraits {
  std::uint64_t subject = 0;
  int pinned_group = -1;
  int heated_from = -1;              // the position from which its temperature is raised
  std::vector<RouteOrigin> origins;  // by position, with a route cache
};

// A request's hold on one rank's KV memory.
struct KvLease {
  int tokens = 0;         // that its blocks cover
  int pinned_hashes = 0;  // its first block hashes, held in the prefix cache
  int branch_tokens = 0;  // where its prompt left the cached blocks
};

// An attention rank. Replicas are numbered through the main pool, and then the prefill pool.
struct RankId {
  int replica = -1;
  int rank = 0;
};

using Seat [[deprecated("now RankId")]] = RankId;

class Scheduler;

// A request on its way through the system.
struct Sequence {
  Request request;
  RoutingTraits traits;

  // While it decodes, a DecodeSet advances these two without touching them.
  int computed = 0;  // tokens whose KV is stored
  int generated = 0;

  Duration queued_at{};
  std::optional<Duration> started_at;
  std::optional<Duration> first_token_at;
  Duration last_token_at{};
  int cached_tokens = 0;
  int preemptions = 0;
  int retries = 0;
  RankId seat;  // the rank that it was sent to

  KvLease lease;
  std::int64_t admission = 0;  // its place in its rank's order of admission

  // Between the pools of a split deployment: the prefill rank that still holds its KV.
  Scheduler* kv_holder = nullptr;
  RankId holder_seat;
  KvLease held_lease;

  std::int64_t joined_at_step = 0;
  std::size_t decode_index = 0;

  // Its time in steps. While it is in a batch, this lacks that batch's running total.
  StepTime step_time;
  bool in_batch = false;
  int expected_hit = 0;  // while it waits: the tokens that its rank had cached when it came
  int in_flight = 0;     // prompt tokens in steps that have not ended
  TokensByTier loaded_tokens = {};  // of `cached_tokens`
  std::int64_t serial = 0;   // of this attempt, so that a timer can tell that the object was reused
  int earlier_attempts = 0;  // by its client
  bool abandoned = false;    // its client has gone, and the server has yet to drop it

  // What must be computed before the next token can be sampled.
  int known_tokens() const { return request.input_tokens + generated; }
  int unscheduled_tokens() const { return known_tokens() - computed - in_flight; }
  int final_tokens() const { return request.input_tokens + request.output_tokens - 1; }
  bool complete() const { return generated >= request.output_tokens; }
};

}  // namespace moesim
