// The KV blocks of one attention rank that a later request can reuse.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

namespace moesim {

// Blocks of KV named by their hashes. Those that no request pins wait, least recently used first,
// until their memory is wanted. Sizes are in bytes.
//
// A hash names its block together with all before it. So blocks that were used together are kept as
// one segment, as in a radix tree, and a call costs about the same for 10 blocks and for 10,000.
class PrefixCache {
 public:
  using Hashes = std::span<const std::uint64_t>;

  struct Match {
    int blocks = 0;
    std::int64_t pinned = 0;  // of those blocks' memory, what others already hold
  };

  Match match(Hashes hashes) const;
  // `hashes` start a prompt, or continue those that the caller has pinned.
  void pin(Hashes hashes, std::int64_t block_size);
  // Blocks after the first `computed` hold nothing, and are forgotten.
  void unpin(Hashes hashes, std::size_t computed) { unpin(hashes, computed, 0); }
  // The same. Blocks of less `retention` are evicted sooner, however recently they were used.
  void unpin(Hashes hashes, std::size_t computed, double retention);
  void shrink_idle_to(std::int64_t size);

  std::int64_t pinned() const { return pinned_; }
  std::int64_t idle() const { return idle_; }

 private:
  struct Segment {
    std::vector<std::uint64_t> hashes;
    std::int64_t block_size = 0;
    int pins = 0;
    double retention = 0;  // while it has no pins

    std::int64_t size() const { return block_size * std::ssize(hashes); }
  };
  using Segments = std::list<Segment>;

  void split(Segments::iterator segment, std::size_t blocks);
  Segments& list_of(const Segment& segment);
  void forget(Segments& from, Segments::iterator segment);

  Segments in_use_;
  // Those without pins: by retention, and then oldest first. Each loses its last block first.
  std::map<double, Segments> evictable_;
  std::unordered_map<std::uint64_t, Segments::iterator> by_first_hash_;
  std::vector<Segments::iterator> path_;  // scratch space
  std::int64_t pinned_ = 0;
  std::int64_t idle_ = 0;
};

}  // namespace moesim
