#include "sim/scheduling/kv_memory.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {
namespace {

// In the prefix cache, the state after a block is a block of its own, under this name.
std::uint64_t state_name(std::uint64_t block_hash) { return ~block_hash * 0x9e3779b97f4a7c15; }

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

PrefixCache::Hashes KvMemory::hashes_within(const Request& request, int tokens) const {
  if (!prefix_cache_ || request.block_hashes.empty() || token_size_ == 0) return {};
  const std::size_t whole = tokens / request.block_tokens;
  return std::span(request.block_hashes).first(std::min(whole, request.block_hashes.size()));
}

// The last known token is always computed, since the next is sampled from it.
int KvMemory::cached_tokens(const Sequence& sequence) const {
  const int known = sequence.known_tokens();
  const int blocks = cache_.match(hashes_within(sequence.request, known)).blocks;
  const int history =
      prefix_cache_ && !sequence.started_at ? sequence.request.precomputed_tokens : 0;
  const int found = std::min(blocks * sequence.request.block_tokens, known - 1);
  const int hit = std::max(resumable_tokens(sequence.request, found), std::min(history, known - 1));
  return hit > 0 ? hit - hit % footprint_.reuse_tokens : 0;
}

// Of `tokens` whose blocks are cached, those up to the last stored state.
int KvMemory::resumable_tokens(const Request& request, int tokens) const {
  if (footprint_.stored_state == Bytes{}) return tokens;
  const PrefixCache::Hashes hashes = hashes_within(request, tokens);
  for (auto blocks = static_cast<int>(hashes.size()); blocks > 0; --blocks) {
    const std::uint64_t name = state_name(hashes[blocks - 1]);
    if (cache_.match({&name, 1}).blocks > 0) return blocks * request.block_tokens;
  }
  return 0;
}

// At the end of the last whole block within `tokens`, if another request could share that block.
// Storing it again counts as using it.
void KvMemory::store_state(const Request& request, int tokens) {
  if (footprint_.stored_state == Bytes{}) return;
  const PrefixCache::Hashes hashes = hashes_within(request, tokens);
  if (hashes.empty() || std::ssize(hashes) < tokens / request.block_tokens) return;
  const std::uint64_t name = state_name(hashes.back());
  cache_.pin({&name, 1}, std::llround(footprint_.stored_state.value));
  cache_.unpin({&name, 1}, 1, retention_of(request));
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
  const PrefixCache::Hashes hashes =
      hashes_within(request, std::min(tokens, sequence.known_tokens()));
  const std::int64_t size = size_of(request, tokens);
  const auto spare = static_cast<std::int64_t>(spare_tokens * static_cast<double>(token_size_));
  const PrefixCache::Match found = cache_.match(hashes);
  if (used() + size - found.pinned + spare > capacity_) return {};

  const int cached = cached_tokens(sequence);
  own_ += size;
  sequence.lease = {tokens, 0, found.blocks * request.block_tokens};
  share(sequence, found.blocks * request.block_tokens);
  store_state(request, cached);
  evict_to_fit();
  return cached;
}

void KvMemory::share(Sequence& sequence, int tokens) {
  KvLease& lease = sequence.lease;
  const PrefixCache::Hashes hashes =
      hashes_within(sequence.request, std::min(tokens, lease.tokens));
  if (std::ssize(hashes) <= lease.pinned_hashes) return;
  const std::int64_t hash_size = sequence.request.block_tokens * token_size_;
  cache_.pin(hashes.subspan(lease.pinned_hashes), hash_size);
  own_ -= (std::ssize(hashes) - lease.pinned_hashes) * hash_size;
  lease.pinned_hashes = static_cast<int>(hashes.size());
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
  const PrefixCache::Hashes filled = hashes_within(request, computed);
  const std::size_t pinned = lease.pinned_hashes;
  if (filled.size() > pinned) cache_.pin(filled.subspan(pinned), hash_size);
  cache_.unpin(std::span(request.block_hashes).first(std::max(pinned, filled.size())),
               filled.size(), retention_of(request));
  store_state(request, computed);
  lease = {};
  ensure(own_ >= 0, "KV blocks were freed twice");
}

void KvMemory::evict_to_fit() {
  ensure(used() <= capacity_, "more KV blocks are held than exist");
  peak_ = std::max(peak_, used());
  if (cache_.idle() > 0) cache_.shrink_idle_to(capacity_ - used());
}

}  // namespace moesim
