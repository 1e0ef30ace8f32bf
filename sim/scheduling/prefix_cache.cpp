#include "sim/scheduling/prefix_cache.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/units.hpp"

namespace moesim {
namespace {

BlockRun without_first(BlockRun run, int blocks) {
  return {run.first + blocks, run.blocks - blocks};
}

// Of the run, the blocks whose names come before `name`.
int blocks_before(BlockRun run, std::uint64_t name) {
  return static_cast<int>(std::min<std::uint64_t>(run.blocks, name - run.first));
}

}  // namespace

// The segment that holds the name, or else the next after it.
PrefixCache::Index::const_iterator PrefixCache::locate(std::uint64_t name) const {
  const auto next = by_first_name_.upper_bound(name);
  if (next == by_first_name_.begin()) return next;
  const auto last = std::prev(next);
  return std::cmp_less(name - last->first, last->second->run.blocks) ? last : next;
}

PrefixCache::Match PrefixCache::match(Blocks blocks) const {
  Match found;
  while (!blocks.empty()) {
    for (BlockRun run = blocks.take_run(); run.blocks > 0;) {
      const auto entry = locate(run.first);
      if (!holds(entry, run.first)) return found;
      const Segment& segment = *entry->second;
      const int shared = blocks_before(run, segment.run.end());
      found.blocks += shared;
      if (segment.pins > 0) found.pinned += shared * segment.block_size;
      run = without_first(run, shared);
    }
  }
  return found;
}

std::int64_t PrefixCache::pin(Blocks blocks, std::int64_t block_size) {
  std::int64_t added = 0;
  while (!blocks.empty()) {
    for (BlockRun run = blocks.take_run(); run.blocks > 0;) {
      const auto entry = locate(run.first);
      Segments::iterator segment;
      if (holds(entry, run.first)) {
        segment = cut_out(entry->second, run);
        if (segment->pins == 0) {
          idle_ -= segment->size();
          in_use_.splice(in_use_.end(), evictable_[segment->retention], segment);
        }
      } else {
        const int missing =
            entry == by_first_name_.end() ? run.blocks : blocks_before(run, entry->first);
        segment = in_use_.insert(in_use_.end(), {{run.first, missing}, block_size});
        by_first_name_.emplace_hint(entry, run.first, segment);
        added += segment->size();
      }
      if (segment->pins++ == 0) pinned_ += segment->size();
      run = without_first(run, segment->run.blocks);
    }
  }
  return added;
}

// Last block first, so that a prefix outlives what continues it.
void PrefixCache::unpin(Blocks blocks, int computed, double retention) {
  if (blocks.empty()) return;
  path_.clear();
  for (Blocks part : {blocks.first(computed), blocks.after(computed)}) {
    while (!part.empty()) {
      for (BlockRun run = part.take_run(); run.blocks > 0;) {
        const auto entry = locate(run.first);
        ensure(holds(entry, run.first) && entry->second->pins > 0, "a KV block was unpinned twice");
        path_.push_back(cut_out(entry->second, run));
        run = without_first(run, path_.back()->run.blocks);
      }
    }
  }
  Segments& oldest_first = evictable_[retention];
  int first = blocks.size();
  for (auto step = path_.rbegin(); step != path_.rend(); ++step) {
    const Segments::iterator segment = *step;
    first -= segment->run.blocks;
    if (--segment->pins > 0) continue;
    pinned_ -= segment->size();
    if (first >= computed) {
      forget(in_use_, segment);
      continue;
    }
    idle_ += segment->size();
    segment->retention = retention;
    segment->announced = false;
    if (!oldest_first.empty() && oldest_first.back().run.first == segment->run.end() &&
        oldest_first.back().block_size == segment->block_size) {
      segment->run.blocks += oldest_first.back().run.blocks;
      forget(oldest_first, std::prev(oldest_first.end()));
    }
    oldest_first.splice(oldest_first.end(), in_use_, segment);
  }
}

void PrefixCache::shrink_idle_to(std::int64_t size, const Evicting& evicting) {
  while (idle_ > std::max<std::int64_t>(size, 0)) {
    Segments& oldest_first = evictable_.begin()->second;
    if (oldest_first.empty()) {
      evictable_.erase(evictable_.begin());
      continue;
    }
    Segment& oldest = oldest_first.front();
    if (evicting && !std::exchange(oldest.announced, true)) evicting(oldest.run, oldest.block_size);
    if (idle_ - oldest.size() + oldest.block_size > size) {
      idle_ -= oldest.size();
      forget(oldest_first, oldest_first.begin());
      continue;
    }
    const auto blocks = static_cast<int>(ceil_div(idle_ - size, oldest.block_size));
    oldest.run.blocks -= blocks;
    idle_ -= blocks * oldest.block_size;
  }
}

void PrefixCache::append_runs(std::vector<BlockRun>& runs) const {
  for (const auto& [name, segment] : by_first_name_) runs.push_back(segment->run);
}

// The part of the segment that the run begins in and covers, as a segment of its own.
PrefixCache::Segments::iterator PrefixCache::cut_out(Segments::iterator segment, BlockRun run) {
  if (segment->run.first != run.first)
    segment = split(segment, blocks_before(segment->run, run.first));
  if (run.blocks < segment->run.blocks) split(segment, run.blocks);
  return segment;
}

// The segment keeps its first `blocks`. The rest, which are returned, are evicted just before it.
PrefixCache::Segments::iterator PrefixCache::split(Segments::iterator segment, int blocks) {
  const auto rest = list_of(*segment).insert(segment, *segment);
  rest->run = without_first(segment->run, blocks);
  segment->run.blocks = blocks;
  return by_first_name_[rest->run.first] = rest;
}

PrefixCache::Segments& PrefixCache::list_of(const Segment& segment) {
  return segment.pins > 0 ? in_use_ : evictable_[segment.retention];
}

void PrefixCache::forget(Segments& from, Segments::iterator segment) {
  by_first_name_.erase(segment->run.first);
  from.erase(segment);
}

}  // namespace moesim
