#include "sim/scheduling/prefix_cache.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/units.hpp"

namespace moesim {
namespace {

// Two chains of hashes that differ once differ from there on.
std::size_t shared_blocks(PrefixCache::Hashes a, PrefixCache::Hashes b) {
  a = a.first(std::min(a.size(), b.size()));
  const auto agrees = [&](const std::uint64_t& hash) { return hash == b[&hash - a.data()]; };
  return agrees(a.back()) ? a.size() : std::ranges::partition_point(a, agrees) - a.begin();
}

}  // namespace

PrefixCache::Match PrefixCache::match(Hashes hashes) const {
  Match found;
  while (!hashes.empty()) {
    const auto entry = by_first_hash_.find(hashes.front());
    if (entry == by_first_hash_.end()) break;
    const Segment& segment = *entry->second;
    const auto blocks = static_cast<int>(shared_blocks(segment.hashes, hashes));
    found.blocks += blocks;
    if (segment.pins > 0) found.pinned += blocks * segment.block_size;
    hashes = hashes.subspan(blocks);
  }
  return found;
}

void PrefixCache::pin(Hashes hashes, std::int64_t block_size) {
  while (!hashes.empty()) {
    const auto [entry, added] = by_first_hash_.try_emplace(hashes.front());
    if (added) {
      entry->second =
          in_use_.insert(in_use_.end(), {{hashes.begin(), hashes.end()}, block_size, 1});
      pinned_ += entry->second->size();
      return;
    }
    const Segments::iterator segment = entry->second;
    split(segment, shared_blocks(segment->hashes, hashes));
    hashes = hashes.subspan(segment->hashes.size());
    if (segment->pins++ > 0) continue;
    pinned_ += segment->size();
    idle_ -= segment->size();
    in_use_.splice(in_use_.end(), evictable_[segment->retention], segment);
  }
}

// Last block first, so that a prefix outlives what continues it.
void PrefixCache::unpin(Hashes hashes, std::size_t computed, double retention) {
  if (hashes.empty()) return;
  path_.clear();
  for (std::size_t at = 0; at < hashes.size(); at += path_.back()->hashes.size()) {
    path_.push_back(by_first_hash_.at(hashes[at]));
    split(path_.back(), (at < computed ? std::min(computed, hashes.size()) : hashes.size()) - at);
  }
  Segments& oldest_first = evictable_[retention];
  std::size_t first = hashes.size();
  bool continued = false;  // by the newest idle segment
  for (auto step = path_.rbegin(); step != path_.rend(); ++step) {
    const Segments::iterator segment = *step;
    first -= segment->hashes.size();
    if (--segment->pins > 0) {
      continued = false;
      continue;
    }
    pinned_ -= segment->size();
    if (first >= computed) {
      forget(in_use_, segment);
      continue;
    }
    idle_ += segment->size();
    segment->retention = retention;
    if (continued && oldest_first.back().block_size == segment->block_size) {
      const std::vector<std::uint64_t>& rest = oldest_first.back().hashes;
      segment->hashes.insert(segment->hashes.end(), rest.begin(), rest.end());
      forget(oldest_first, std::prev(oldest_first.end()));
    }
    oldest_first.splice(oldest_first.end(), in_use_, segment);
    continued = true;
  }
}

void PrefixCache::shrink_idle_to(std::int64_t size) {
  while (!evictable_.empty() && (idle_ > size || evictable_.begin()->second.empty())) {
    Segments& oldest_first = evictable_.begin()->second;
    if (oldest_first.empty()) {
      evictable_.erase(evictable_.begin());
      continue;
    }
    Segment& oldest = oldest_first.front();
    if (idle_ - oldest.size() + oldest.block_size > size) {
      idle_ -= oldest.size();
      forget(oldest_first, oldest_first.begin());
      continue;
    }
    const std::int64_t blocks = ceil_div(idle_ - size, oldest.block_size);
    oldest.hashes.resize(oldest.hashes.size() - blocks);
    idle_ -= blocks * oldest.block_size;
  }
}

// The segment keeps its first `blocks`. The rest become one of their own, next to be evicted.
void PrefixCache::split(Segments::iterator segment, std::size_t blocks) {
  if (blocks >= segment->hashes.size()) return;
  Segment rest{
      {segment->hashes.begin() + static_cast<std::ptrdiff_t>(blocks), segment->hashes.end()},
      segment->block_size,
      segment->pins,
      segment->retention};
  segment->hashes.resize(blocks);
  const std::uint64_t name = rest.hashes.front();
  // Blocks that outlived their prefix, which has since been computed again with them.
  if (const auto stale = by_first_hash_.find(name); stale != by_first_hash_.end()) {
    ensure(stale->second->pins == 0, "a KV block is held twice");
    idle_ -= stale->second->size();
    forget(list_of(*stale->second), stale->second);
  }
  by_first_hash_[name] = list_of(*segment).insert(segment, std::move(rest));
}

PrefixCache::Segments& PrefixCache::list_of(const Segment& segment) {
  return segment.pins > 0 ? in_use_ : evictable_[segment.retention];
}

void PrefixCache::forget(Segments& from, Segments::iterator segment) {
  by_first_hash_.erase(segment->hashes.front());
  from.erase(segment);
}

}  // namespace moesim
