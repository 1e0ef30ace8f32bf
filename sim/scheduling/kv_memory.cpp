#include "sim/scheduling/kv_memory.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace moesim {
namespace {

// In the prefix cache, the state after a block is a block of its own, under this name.
std::uint64_t state_name(std::uint64_t block_hash) { return ~block_hash * 0x9e3779b97f4a7c15; }

using detail::Blocks;

int sum_over_tiers(const TokensByTier& counts) { return std::reduce(counts.begin(), counts.end()); }

int match_in_report(std::span<const BlockRun> report, Blocks blocks) {
  int found = 0;
  while (!blocks.empty()) {
    const BlockRun run = blocks.take_run();
    const auto held = std::ranges::upper_bound(report, run.first, {}, &BlockRun::end);
    if (held == report.end() || held->first > run.first) break;
    if (held->end() < run.end()) return found + static_cast<int>(held->end() - run.first);
    found += run.blocks;
  }
  return found;
}

}  // namespace

KvMemory::KvMemory(const MemoryPlan& plan, int block_tokens, bool prefix_cache)
    : capacity_(std::llround(plan.kv.value)),
      token_size_(std::llround(plan.footprint.per_token.value)),
      footprint_(plan.footprint),
      block_tokens_(block_tokens),
      prefix_cache_(prefix_cache && plan.footprint.reuse_tokens > 0) {
  footprint_.per_token = {};  // the rest is what does not grow
}

std::int64_t KvMemory::size_of(const Request& request, int tokens) const {
  const std::int64_t blocks = ceil_div<std::int64_t>(tokens, block_tokens_);
  return blocks * block_tokens_ * token_size_ +
         static_cast<std::int64_t>(
             footprint_.of(request.input_tokens + request.output_tokens).value);
}

bool KvMemory::could_hold(const Request& request, int tokens) const {
  return size_of(request, tokens) <= capacity_;
}

Blocks KvMemory::blocks_within(const Request& request, int tokens) const {
  if (!prefix_cache_ || request.block_tokens == 0 || token_size_ == 0) return {};
  return request.blocks().first(tokens / request.block_tokens);
}

int KvMemory::cached_tokens(const Sequence& sequence) const {
  const Blocks known = blocks_within(sequence.request, sequence.known_tokens());
  return usable_tokens(sequence, cache_.match(known).blocks, false);
}

// If its first `blocks` are cached. The last known token is always computed, since the next is
// sampled from it.
int KvMemory::usable_tokens(const Sequence& sequence, int blocks, bool in_tiers) const {
  const int most = sequence.known_tokens() - 1;
  const int history =
      prefix_cache_ && !sequence.started_at ? sequence.request.precomputed_tokens : 0;
  const int found = std::min(blocks * sequence.request.block_tokens, most);
  const int hit =
      std::max(resumable_tokens(sequence.request, found, in_tiers), std::min(history, most));
  return hit > 0 ? hit - hit % footprint_.reuse_tokens : 0;
}

// Of `tokens` whose blocks are cached, those up to the last stored state.
int KvMemory::resumable_tokens(const Request& request, int tokens, bool in_tiers) const {
  if (footprint_.stored_state == Bytes{}) return tokens;
  for (Blocks blocks = blocks_within(request, tokens); !blocks.empty();
       blocks = blocks.first(blocks.size() - 1)) {
    const std::uint64_t name = state_name(blocks.last_name());
    const Blocks state(std::span(&name, 1));
    if (cache_.match(state).blocks > 0 ||
        (in_tiers && sum_over_tiers(tiers_->find(state, true)) > 0))
      return blocks.size() * request.block_tokens;
  }
  return 0;
}

int KvMemory::reported_tokens(const Sequence& sequence) const {
  if (!report_ && !tiers_) return cached_tokens(sequence);
  const Blocks known = blocks_within(sequence.request, sequence.known_tokens());
  int blocks = report_ ? match_in_report(*report_, known) : cache_.match(known).blocks;
  if (!report_) blocks += sum_over_tiers(tiers_->find(known.after(blocks), false));
  return blocks * sequence.request.block_tokens;
}

void KvMemory::report_cache() {
  std::vector<BlockRun> runs;
  cache_.append_runs(runs);
  if (tiers_) tiers_->append_local_runs(runs);
  std::ranges::sort(runs, {}, &BlockRun::first);
  std::vector<BlockRun>& joined = report_.emplace();
  for (const BlockRun& run : runs) {
    if (joined.empty() || run.first > joined.back().end()) {
      joined.push_back(run);
    } else if (run.end() > joined.back().end()) {
      joined.back().blocks = static_cast<int>(run.end() - joined.back().first);
    }
  }
}

// The windows and states that the prompt resumes from come with its blocks.
std::optional<detail::KvLoad> KvMemory::load(const Sequence& sequence, int cached) {
  if (!tiers_) return {};
  const Request& request = sequence.request;
  const Blocks known = blocks_within(request, sequence.known_tokens());
  const int on_gpu = sequence.lease.pinned_hashes;
  TokensByTier tokens = tiers_->find(known.after(on_gpu), true);
  const int reached = usable_tokens(sequence, on_gpu + sum_over_tiers(tokens), true);
  if (reached <= cached) return {};
  int left = reached - cached;
  for (int& of_tier : tokens) left -= of_tier = std::min(left, of_tier * request.block_tokens);
  tokens[tiers_->levels().front().tier] += left;  // blocks on the GPU that lacked only a state
  const int missing = std::max(0, reached - std::max(cached, on_gpu * request.block_tokens));
  return tiers_->load(tokens, cached, Bytes{1.0 * missing * token_size_} + footprint_.of(reached));
}

// At the end of the last whole block within `tokens`, if another request could share that block.
// Storing it again counts as using it.
void KvMemory::store_state(const Request& request, int tokens) {
  if (footprint_.stored_state == Bytes{}) return;
  const Blocks blocks = blocks_within(request, tokens);
  if (blocks.empty() || blocks.size() < tokens / request.block_tokens) return;
  const std::uint64_t name = state_name(blocks.last_name());
  const Blocks state(std::span(&name, 1));
  const std::int64_t size = std::llround(footprint_.stored_state.value);
  cache_.pin(state, size);
  cache_.unpin(state, 1, retention_of(request));
  if (tiers_) tiers_->computed(state, size);
  evict_to_fit();
}

void KvMemory::store_states(const Sequence& sequence, int from, int to) {
  for (const int tokens : {sequence.lease.branch_tokens, sequence.known_tokens() - 1}) {
    if (from < tokens && tokens <= to) store_state(sequence.request, tokens);
  }
}

double KvMemory::retention_of(const Request& request) const {
  const double retention = retention_ ? retention_(request) : 0;
  if (std::isnan(retention)) throw InputError("the retention policy", "gave NaN; return a number");
  return retention;
}

std::optional<int> KvMemory::admit(Sequence& sequence, int tokens, double spare_tokens) {
  const Request& request = sequence.request;
  const Blocks blocks = blocks_within(request, std::min(tokens, sequence.known_tokens()));
  const std::int64_t size = size_of(request, tokens);
  const auto spare = static_cast<std::int64_t>(spare_tokens * static_cast<double>(token_size_));
  const PrefixCache::Match found = cache_.match(blocks);
  if (used() + size - found.pinned + spare > capacity_) return {};

  const int cached = usable_tokens(sequence, found.blocks, false);
  own_ += size;
  sequence.lease = {tokens, 0, found.blocks * request.block_tokens};
  share(sequence, found.blocks * request.block_tokens);
  store_state(request, cached);
  evict_to_fit();
  return cached;
}

void KvMemory::share(Sequence& sequence, int tokens) {
  KvLease& lease = sequence.lease;
  const Blocks more =
      blocks_within(sequence.request, std::min(tokens, lease.tokens)).after(lease.pinned_hashes);
  const std::int64_t hash_size = sequence.request.block_tokens * token_size_;
  cache_.pin(more, hash_size);
  own_ -= more.size() * hash_size;
  lease.pinned_hashes += more.size();
}

std::int64_t KvMemory::free_blocks() const {
  return token_size_ > 0 ? (capacity_ - used()) / (block_tokens_ * token_size_) : capacity_;
}

bool KvMemory::take_blocks(int blocks) {
  const std::int64_t size = blocks * (block_tokens_ * token_size_);
  if (used() + size > capacity_) return false;
  own_ += size;
  evict_to_fit();
  return true;
}

void KvMemory::release(const Request& request, KvLease& lease, int computed) {
  const std::int64_t hash_size = request.block_tokens * token_size_;
  own_ -= size_of(request, lease.tokens) - lease.pinned_hashes * hash_size;
  const Blocks filled = blocks_within(request, computed);
  cache_.pin(filled.after(lease.pinned_hashes), hash_size);
  cache_.unpin(request.blocks().first(std::max(lease.pinned_hashes, filled.size())), filled.size(),
               retention_of(request));
  if (tiers_) tiers_->computed(filled, hash_size);
  store_state(request, computed);
  lease = {};
  ensure(own_ >= 0, "KV blocks were freed twice");
}

void KvMemory::evict_to_fit() {
  ensure(used() <= capacity_, "more KV blocks are held than exist");
  peak_ = std::max(peak_, used());
  if (cache_.idle() <= capacity_ - used()) return;
  cache_.shrink_idle_to(capacity_ - used(), [this](BlockRun run, std::int64_t block_size) {
    if (tiers_) tiers_->evicting(run, block_size);
  });
}

void KvMemory::forget_cached() {
  cache_.shrink_idle_to(0);
  if (tiers_) tiers_->forget_local(false);
}

}  // namespace moesim
