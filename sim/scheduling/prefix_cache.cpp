#include "sim/scheduling/prefix_cache.hpp"

namespace moesim {

PrefixCache::Match PrefixCache::match(Hashes hashes) const {
  Match found;
  for (const std::uint64_t hash : hashes) {
    const auto block = blocks_.find(hash);
    if (block == blocks_.end()) break;
    ++found.blocks;
    if (block->second.pins > 0) found.pinned += block->second.size;
  }
  return found;
}

void PrefixCache::pin(Hashes hashes, std::int64_t block_size) {
  for (const std::uint64_t hash : hashes) {
    const auto [entry, added] = blocks_.try_emplace(hash, Block{block_size});
    Block& block = entry->second;
    if (block.pins++ > 0) continue;
    pinned_ += block.size;
    if (added) continue;
    idle_ -= block.size;
    oldest_first_.erase(block.place);
  }
}

// Last block first, so that a prefix outlives what continues it.
void PrefixCache::unpin(Hashes hashes, std::size_t computed) {
  for (std::size_t i = hashes.size(); i-- > 0;) {
    Block& block = blocks_.at(hashes[i]);
    if (--block.pins > 0) continue;
    pinned_ -= block.size;
    if (i >= computed) {
      blocks_.erase(hashes[i]);
      continue;
    }
    idle_ += block.size;
    block.place = oldest_first_.insert(oldest_first_.end(), hashes[i]);
  }
}

void PrefixCache::shrink_idle_to(std::int64_t size) {
  while (idle_ > size && !oldest_first_.empty()) {
    const auto oldest = blocks_.find(oldest_first_.front());
    idle_ -= oldest->second.size;
    blocks_.erase(oldest);
    oldest_first_.pop_front();
  }
}

}  // namespace moesim
