#include "sim/scheduling/prefix_cache.hpp"

#include <gmock/gmock.h>

#include <map>

#include "core/random.hpp"
#include "workloads/request.hpp"

namespace moesim {
namespace {

// The same rules, a block at a time.
class PlainCache {
 public:
  int match(PrefixCache::Hashes hashes) const {
    return static_cast<int>(
        std::ranges::find_if(hashes, [&](auto hash) { return !pins_.contains(hash); }) -
        hashes.begin());
  }
  void pin(PrefixCache::Hashes hashes) {
    for (const std::uint64_t hash : hashes) {
      if (pins_[hash]++ == 0) idle_.remove(hash);
    }
  }
  void unpin(PrefixCache::Hashes hashes) {
    for (std::size_t i = hashes.size(); i-- > 0;) {
      if (--pins_[hashes[i]] == 0) idle_.push_back(hashes[i]);
    }
  }
  void shrink_idle_to(std::size_t blocks) {
    for (; idle_.size() > blocks; idle_.pop_front()) pins_.erase(idle_.front());
  }
  std::int64_t idle() const { return std::ssize(idle_); }
  std::int64_t pinned() const { return std::ssize(pins_) - idle(); }

 private:
  std::map<std::uint64_t, int> pins_;
  std::list<std::uint64_t> idle_;
};

// Prompts branch from one another at any block, and are held in two parts, as a reply is.
TEST(PrefixCacheSegments, BehaveAsSingleBlocksWould) {
  Rng rng = Seed(1).stream("test");
  PrefixCache cache;
  PlainCache plain;
  std::vector<std::vector<std::uint64_t>> held;
  for (int round = 0; round < 20000; ++round) {
    std::vector<std::uint64_t> hashes{rng.below(3)};
    while (!rng.chance(0.1)) hashes.push_back(hash_pair(hashes.back(), rng.chance(0.15) ? 1 : 0));
    ASSERT_EQ(cache.match(hashes).blocks, plain.match(hashes)) << round;
    const std::size_t prompt = rng.below(hashes.size() + 1);
    cache.pin(std::span(hashes).first(prompt), 2);
    cache.pin(std::span(hashes).subspan(prompt), 2);
    plain.pin(hashes);
    held.push_back(hashes);
    while (held.size() > rng.below(6)) {
      std::swap(held[rng.below(held.size())], held.back());
      cache.unpin(held.back(), held.back().size());
      plain.unpin(held.back());
      held.pop_back();
    }
    const std::uint32_t room = 20 + rng.below(80);
    cache.shrink_idle_to(2 * room + 1);
    plain.shrink_idle_to(room);
    ASSERT_EQ(cache.idle(), 2 * plain.idle()) << round;
    ASSERT_EQ(cache.pinned(), 2 * plain.pinned()) << round;
  }
}

// The same with runs of names, which start anywhere in one another, as the blocks of a lower tier
// do.
TEST(PrefixCacheSegments, HoldRunsAsTheirSingleBlocks) {
  Rng rng = Seed(3).stream("test");
  PrefixCache cache;
  PlainCache plain;
  std::list<Request> held;
  for (int round = 0; round < 20000; ++round) {
    Request& request = held.emplace_back();
    for (const std::uint64_t base : {0, 1000})
      request.block_runs.push_back({base + rng.below(60), static_cast<int>(1 + rng.below(20))});
    request.list_block_hashes();
    ASSERT_EQ(cache.match(request.blocks()).blocks, plain.match(request.block_hashes)) << round;
    cache.pin(request.blocks(), 1);
    plain.pin(request.block_hashes);
    for (const std::size_t keep = rng.below(3); held.size() > keep; held.pop_front()) {
      cache.unpin(held.front().blocks(), held.front().blocks().size(), 0);
      plain.unpin(held.front().block_hashes);
    }
    const std::uint32_t room = 20 + rng.below(80);
    cache.shrink_idle_to(room);
    plain.shrink_idle_to(room);
    ASSERT_EQ(cache.idle(), plain.idle()) << round;
    ASSERT_EQ(cache.pinned(), plain.pinned()) << round;
  }
}

// A prefix may now go before what continues it.
TEST(PrefixCacheSegments, LoseNoMemoryWhateverTheirRetention) {
  Rng rng = Seed(2).stream("test");
  PrefixCache cache;
  std::list<std::vector<std::uint64_t>> held;
  for (int round = 0; round < 20000; ++round) {
    std::vector<std::uint64_t>& hashes = held.emplace_back(1, rng.below(2));
    while (!rng.chance(0.15)) hashes.push_back(hash_pair(hashes.back(), rng.chance(0.15) ? 1 : 0));
    const std::size_t prompt = rng.below(hashes.size() + 1);
    cache.pin(std::span(hashes).first(prompt), 1);
    cache.pin(std::span(hashes).subspan(prompt), 1);
    ASSERT_EQ(cache.match(hashes).pinned, std::ssize(hashes)) << round;
    for (const std::size_t keep = round == 19999 ? 0 : rng.below(4); held.size() > keep;
         held.pop_front())
      cache.unpin(held.front(),
                  rng.chance(0.2) ? rng.below(held.front().size()) : held.front().size(),
                  rng.below(3));
    cache.shrink_idle_to(10 + rng.below(40));
  }
  cache.shrink_idle_to(0);
  EXPECT_EQ(cache.pinned(), 0);
  EXPECT_EQ(cache.idle(), 0);
}

}  // namespace
}  // namespace moesim
