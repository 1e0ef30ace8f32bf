// Counts the KV blocks that requests hold, and shares them through the prefix cache.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "sim/scenario/memory.hpp"
#include "sim/scheduling/prefix_cache.hpp"
#include "sim/scheduling/sequence.hpp"

namespace moesim {

// The paged KV memory of one attention rank, as one of its GPUs sees it. Full-attention layers take
// it block by block; windowed and linear layers take all that they will need at admission.
//
// A recurrent layer can resume only from a stored copy of its state. As in vLLM and SGLang, one is
// stored at the end of a prompt, at the end of a reply, and where a prompt leaves cached blocks
// that had none. Copies wait among the idle blocks until their memory is wanted.
class KvMemory {
 public:
  KvMemory(const MemoryPlan& plan, int block_tokens, bool prefix_cache);

  // See Policies::retention. Without it, the least recently used block is evicted.
  void retain_by(std::function<double(const Request&)> retention) {
    retention_ = std::move(retention);
  }

  int block_tokens() const { return block_tokens_; }
  bool could_hold(const Request& request, int tokens) const;
  int cached_tokens(const Sequence& sequence) const;

  // Leases blocks for `tokens`, if that leaves room for `spare_tokens` more. Returns how many of
  // the sequence's known tokens the prefix cache already has.
  std::optional<int> admit(Sequence& sequence, int tokens, double spare_tokens);
  // Lets later requests hit the blocks of its first `tokens`, once a step that computes them has
  // been planned: no later step ends before that one.
  void share(Sequence& sequence, int tokens);
  // Stores the recurrent states that a step passes as it computes the tokens [from, to).
  void store_states(const Sequence& sequence, int from, int to);

  // For decoding requests, whose leases are brought up to date only when they stop.
  bool take_blocks(int blocks);

  // `computed` tokens are left in the prefix cache.
  void release(const Request& request, KvLease& lease, int computed);

  void forget_cached() { cache_.shrink_idle_to(0); }

  double used_share() const { return static_cast<double>(used()) / static_cast<double>(capacity_); }
  Bytes peak() const { return Bytes{static_cast<double>(peak_)}; }
  bool empty() const { return used() == 0; }

 private:
  std::int64_t used() const { return own_ + cache_.pinned(); }
  std::int64_t size_of(const Request& request, int tokens) const;
  PrefixCache::Hashes hashes_within(const Request& request, int tokens) const;
  double retention_of(const Request& request) const;
  int resumable_tokens(const Request& request, int tokens) const;
  void store_state(const Request& request, int tokens);
  void evict_to_fit();

  std::int64_t capacity_;  // sizes are whole bytes, so that sums are exact
  std::int64_t token_size_;
  KvFootprint footprint_;
  int block_tokens_;
  bool prefix_cache_;
  PrefixCache cache_;
  std::function<double(const Request&)> retention_;
  std::int64_t own_ = 0;  // held by sequences, outside the prefix cache
  std::int64_t peak_ = 0;
};

}  // namespace moesim
