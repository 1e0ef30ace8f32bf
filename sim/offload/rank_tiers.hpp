// The tiers of KV below one attention rank: what they hold, and the flows to and from them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sim/network/network.hpp"
#include "sim/scenario/kv_offload.hpp"
#include "sim/scheduling/prefix_cache.hpp"

namespace moesim::detail {

// One tier's blocks. Several ranks may share it.
struct TierCache {
  PrefixCache blocks;
  std::int64_t capacity = 0;  // bytes
};

// What computing more of a prompt adds to a step, by a straight line through two full steps.
struct PromptCost {
  Seconds per_token{};
  Seconds per_pair{};  // of a new token and one before it

  Seconds of(int cached, int tokens) const {
    return tokens * (per_token + per_pair * (cached + tokens / 2.0));
  }
};

struct KvLoad {
  TokensByTier tokens{};
  std::vector<Transfer> transfers;
  Seconds latency{};       // before they begin
  Seconds time{};          // in all, beside today's flows
  bool layerwise = false;  // the step that computes the rest of the prompt waits for it
};

// Sizes are given for one of the rank's GPUs, each of which copies its own part of the KV.
class RankTiers {
 public:
  struct Level {
    std::size_t tier = 0;  // in kKvTierNames
    std::shared_ptr<TierCache> cache;
    std::vector<std::vector<LinkId>> read_paths;  // to each GPU
    std::vector<std::vector<LinkId>> write_paths;
    Seconds latency{};
    Bytes unwritten = {};  // that wait for the copy in flight to end
    bool writing = false;
    Bytes loaded = {};  // these three are totals, over the rank's GPUs
    Bytes written = {};
    Bytes skipped = {};
  };
  struct Settings {
    int replica = 0;
    KvWrites writes = KvWrites::kThrough;
    bool layerwise = false;
    PromptCost prompt_cost;
    Bytes most_unwritten;  // beyond which a tier that cannot keep up is passed over
  };

  RankTiers(std::vector<Level> levels, const Settings& settings, Network& network)
      : levels_(std::move(levels)), settings_(settings), network_(&network) {}

  // Of the first of `blocks`, how many each tier would give, the nearest first. The store is left
  // out unless `anywhere`.
  TokensByTier find(Blocks blocks, bool anywhere) const;
  // Nothing if computing those `tokens`, after the `cached` ones, would be quicker than to load
  // `size`.
  std::optional<KvLoad> load(const TokensByTier& tokens, int cached, Bytes size);

  // What the GPUs' cache does with blocks. The policy decides which of the two writes them.
  void computed(Blocks blocks, std::int64_t block_size);
  void evicting(BlockRun run, std::int64_t block_size);

  // Of the tiers that go with the rank's node.
  void append_local_runs(std::vector<BlockRun>& runs) const;
  void forget_local(bool shared_too);

  const std::vector<Level>& levels() const { return levels_; }
  std::int64_t recomputed_tokens() const { return recomputed_tokens_; }

 private:
  int gpus() const { return static_cast<int>(levels_.front().read_paths.size()); }
  void write(std::size_t index, Blocks blocks, std::int64_t block_size);
  void send_writes(Level& level);

  std::vector<Level> levels_;  // the nearest first; never empty
  Settings settings_;
  Network* network_;
  std::int64_t recomputed_tokens_ = 0;
};

}  // namespace moesim::detail
