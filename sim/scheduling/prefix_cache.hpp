// The KV blocks of one attention rank, or of one tier below it, that a later request can reuse.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "workloads/blocks.hpp"

namespace moesim {

// A set of named blocks. Those that no request pins wait, least recently used first, until their
// memory is wanted. Sizes are in bytes.
//
// Blocks that were used together are kept as one run of names, so a call takes the same time and
// memory for 10 blocks as for 10,000.
class PrefixCache {
 public:
  using Hashes = std::span<const std::uint64_t>;
  using Blocks = detail::Blocks;
  // Told of blocks, and the size of each, when the first of them is about to be evicted.
  using Evicting = std::function<void(BlockRun, std::int64_t)>;
  struct Match {
    int blocks = 0;
    std::int64_t pinned = 0;  // of those blocks' memory, what others already hold
  };

  // As many of the first blocks as it has.
  Match match(Blocks blocks) const;
  // Returns the size of those that it did not have.
  std::int64_t pin(Blocks blocks, std::int64_t block_size);
  // Blocks after the first `computed` hold nothing, and are forgotten. Blocks of less `retention`
  // are evicted sooner, however recently they were used.
  void unpin(Blocks blocks, int computed, double retention);
  void shrink_idle_to(std::int64_t size) { shrink_idle_to(size, {}); }
  void shrink_idle_to(std::int64_t size, const Evicting& evicting);

  // The same, for blocks that are named one by one.
  Match match(Hashes hashes) const { return match(Blocks(hashes)); }
  void pin(Hashes hashes, std::int64_t block_size) { pin(Blocks(hashes), block_size); }
  void unpin(Hashes hashes, std::size_t computed) { unpin(hashes, computed, 0); }
  void unpin(Hashes hashes, std::size_t computed, double retention) {
    unpin(Blocks(hashes), static_cast<int>(std::min(computed, hashes.size())), retention);
  }

  std::int64_t pinned() const { return pinned_; }
  std::int64_t idle() const { return idle_; }
  void append_runs(std::vector<BlockRun>& runs) const;

 private:
  struct Segment {
    BlockRun run;
    std::int64_t block_size = 0;
    int pins = 0;
    double retention = 0;    // while it has no pins
    bool announced = false;  // to an Evicting, since it was last used

    std::int64_t size() const { return block_size * run.blocks; }
  };
  using Segments = std::list<Segment>;
  using Index = std::map<std::uint64_t, Segments::iterator>;

  Index::const_iterator locate(std::uint64_t name) const;
  bool holds(Index::const_iterator entry, std::uint64_t name) const {
    return entry != by_first_name_.end() && entry->first <= name;
  }
  Segments::iterator cut_out(Segments::iterator segment, BlockRun run);
  Segments::iterator split(Segments::iterator segment, int blocks);
  Segments& list_of(const Segment& segment);
  void forget(Segments& from, Segments::iterator segment);

  Segments in_use_;
  // Those without pins: by retention, and then oldest first. Each loses its last block first.
  std::map<double, Segments> evictable_;
  Index by_first_name_;
  std::vector<Segments::iterator> path_;  // scratch space
  std::int64_t pinned_ = 0;
  std::int64_t idle_ = 0;
};

}  // namespace moesim
