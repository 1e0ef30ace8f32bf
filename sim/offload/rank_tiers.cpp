#include "sim/offload/rank_tiers.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace moesim::detail {
namespace {

bool is_local(const RankTiers::Level& level) { return kKvTierNames[level.tier] != "store"; }

}  // namespace

TokensByTier RankTiers::find(Blocks blocks, bool anywhere) const {
  TokensByTier found{};
  for (auto level = levels_.begin(); level != levels_.end() && !blocks.empty();) {
    const int held = anywhere || is_local(*level) ? level->cache->blocks.match(blocks).blocks : 0;
    found[level->tier] += held;
    blocks = blocks.after(held);
    level = held > 0 && level != levels_.begin() ? levels_.begin() : level + 1;
  }
  return found;
}

// Only host memory is quick enough to be read during a step. From the others, engines fetch first.
std::optional<KvLoad> RankTiers::load(const TokensByTier& tokens, int cached, Bytes size) {
  const int all = std::reduce(tokens.begin(), tokens.end());
  const auto part_from = [&](const Level& level) { return size * tokens[level.tier] / all; };
  KvLoad load{.tokens = tokens, .layerwise = settings_.layerwise && tokens[0] == all};
  for (const Level& level : levels_) {
    if (tokens[level.tier] == 0) continue;
    load.latency = std::max(load.latency, level.latency);
    for (const std::vector<LinkId>& path : level.read_paths)
      load.transfers.push_back({path, part_from(level), Cargo::kKvLoad, settings_.replica});
  }
  load.time = load.latency + network_->estimate(load.transfers);
  if (load.time >= settings_.prompt_cost.of(cached, all)) {
    recomputed_tokens_ += all;
    return {};
  }
  for (Level& level : levels_) level.loaded += part_from(level) * gpus();
  return load;
}

void RankTiers::computed(Blocks blocks, std::int64_t block_size) {
  if (settings_.writes != KvWrites::kThrough || blocks.empty()) return;
  for (std::size_t index = 0; index < levels_.size(); ++index)
    write(index, blocks, block_size * gpus());
}

void RankTiers::evicting(BlockRun run, std::int64_t block_size) {
  if (settings_.writes == KvWrites::kBack)
    write(0, Blocks(std::span(&run, 1)), block_size * gpus());
}

// Blocks can be found at once, though their bytes follow. Those that the tier has count as used.
void RankTiers::write(std::size_t index, Blocks blocks, std::int64_t block_size) {
  Level& level = levels_[index];
  PrefixCache& cache = level.cache->blocks;
  if (level.unwritten > settings_.most_unwritten) {
    const int held = cache.match(blocks).blocks;
    level.skipped += Bytes{1.0 * block_size * (blocks.size() - held)};
    blocks = blocks.first(held);
  }
  const Bytes added{static_cast<double>(cache.pin(blocks, block_size))};
  cache.unpin(blocks, blocks.size(), 0);
  PrefixCache::Evicting hand_down;
  if (settings_.writes == KvWrites::kBack && index + 1 < levels_.size()) {
    hand_down = [this, index](BlockRun run, std::int64_t size) {
      write(index + 1, Blocks(std::span(&run, 1)), size);
    };
  }
  cache.shrink_idle_to(level.cache->capacity, hand_down);
  level.written += added;
  level.unwritten += added / gpus();
  send_writes(level);
}

// One copy at a time, as on an engine's copy stream.
void RankTiers::send_writes(Level& level) {
  if (level.writing || level.unwritten == Bytes{}) return;
  level.writing = true;
  std::vector<Transfer> transfers;
  transfers.reserve(level.write_paths.size());
  for (const std::vector<LinkId>& path : level.write_paths)
    transfers.push_back({path, level.unwritten, Cargo::kKvWrite, settings_.replica});
  level.unwritten = {};
  network_->send(std::move(transfers), [this, &level] {
    level.writing = false;
    send_writes(level);
  });
}

void RankTiers::append_local_runs(std::vector<BlockRun>& runs) const {
  for (const Level& level : levels_) {
    if (is_local(level)) level.cache->blocks.append_runs(runs);
  }
}

void RankTiers::forget_local(bool shared_too) {
  for (Level& level : levels_) {
    if (is_local(level) && (shared_too || level.cache.use_count() == 1))
      level.cache->blocks.shrink_idle_to(0);
  }
}

}  // namespace moesim::detail
