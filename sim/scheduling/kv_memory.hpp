// Counts the KV blocks that requests hold, and shares them through the prefix cache.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "sim/offload/rank_tiers.hpp"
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

  void offload_to(std::shared_ptr<detail::RankTiers> tiers) { tiers_ = std::move(tiers); }
  // Null if there are none.
  detail::RankTiers* tiers() const { return tiers_.get(); }

  int block_tokens() const { return block_tokens_; }
  bool could_hold(const Request& request, int tokens) const;
  int cached_tokens(const Sequence& sequence) const;
  // What a load balancer takes to be cached, on the GPUs or elsewhere on their node. Once
  // report_cache() has been called, it goes by the last report.
  int reported_tokens(const Sequence& sequence) const;
  void report_cache();

  // Leases blocks for `tokens`, if that leaves room for `spare_tokens` more. Returns how many of
  // the sequence's known tokens the prefix cache already has.
  std::optional<int> admit(Sequence& sequence, int tokens, double spare_tokens);
  // After that: how to get more than those `cached` from the tiers, if that is worth it.
  std::optional<detail::KvLoad> load(const Sequence& sequence, int cached);
  // Lets later requests hit the blocks of its first `tokens`, once a step that computes them has
  // been planned: no later step ends before that one.
  void share(Sequence& sequence, int tokens);
  // Stores the recurrent states that a step passes as it computes the tokens [from, to).
  void store_states(const Sequence& sequence, int from, int to);

  // For decoding requests, whose leases are brought up to date only when they stop.
  bool take_blocks(int blocks);

  // `computed` tokens are left in the prefix cache.
  void release(const Request& request, KvLease& lease, int computed);

  void forget_cached();

  double used_share() const { return static_cast<double>(used()) / static_cast<double>(capacity_); }
  // Room that no request holds, and what they do hold.
  std::int64_t free_blocks() const;
  std::int64_t held_tokens() const { return used() / std::max<std::int64_t>(1, token_size_); }
  Bytes peak() const { return Bytes{static_cast<double>(peak_)}; }
  bool empty() const { return used() == 0; }

 private:
  std::int64_t used() const { return own_ + cache_.pinned(); }
  std::int64_t size_of(const Request& request, int tokens) const;
  detail::Blocks blocks_within(const Request& request, int tokens) const;
  int usable_tokens(const Sequence& sequence, int blocks, bool in_tiers) const;
  double retention_of(const Request& request) const;
  int resumable_tokens(const Request& request, int tokens, bool in_tiers) const;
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
  std::shared_ptr<detail::RankTiers> tiers_;
  std::optional<std::vector<BlockRun>> report_;  // in order of name, without overlaps
};

}  // namespace moesim
