#include "sim/scheduling/kv_memory.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {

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
  const int hit = std::min(std::max(blocks * sequence.request.block_tokens, history), known - 1);
  return hit > 0 ? hit - hit % footprint_.reuse_tokens : 0;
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
  sequence.lease = {tokens, 0};
  share(sequence, found.blocks * request.block_tokens);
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
  const double retention = retention_ ? retention_(request) : 0;
  if (std::isnan(retention)) throw InputError("the retention policy", "gave NaN; return a number");
  cache_.unpin(std::span(request.block_hashes).first(std::max(pinned, filled.size())),
               filled.size(), retention);
  lease = {};
  ensure(own_ >= 0, "KV blocks were freed twice");
}

void KvMemory::evict_to_fit() {
  ensure(used() <= capacity_, "more KV blocks are held than exist");
  peak_ = std::max(peak_, used());
  if (cache_.idle() > 0) cache_.shrink_idle_to(capacity_ - used());
}

}  // namespace moesim
