#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>

namespace moesim {

// Blocks of KV named by their hashes. Those that no request pins wait, least recently used first,
// until their memory is wanted. Sizes are in bytes.
class PrefixCache {
 public:
  using Hashes = std::span<const std::uint64_t>;

  struct Match {
    int blocks = 0;
    std::int64_t pinned = 0;  // of those blocks' memory, what others already hold
  };

  Match match(Hashes hashes) const;
  void pin(Hashes hashes, std::int64_t block_size);
  // Blocks after the first `computed` hold nothing, and are forgotten.
  void unpin(Hashes hashes, std::size_t computed);
  void shrink_idle_to(std::int64_t size);

  std::int64_t pinned() const { return pinned_; }
  std::int64_t idle() const { return idle_; }

 private:
  struct Block {
    std::int64_t size = 0;
    int pins = 0;
    std::list<std::uint64_t>::iterator place;  // in `oldest_first_`, while it has no pins
  };

  std::unordered_map<std::uint64_t, Block> blocks_;
  std::list<std::uint64_t> oldest_first_;
  std::int64_t pinned_ = 0;
  std::int64_t idle_ = 0;
};

}  // namespace moesim
