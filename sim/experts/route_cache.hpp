// A cache of routing decisions, which lets similar tokens skip the router.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "core/random.hpp"
#include "sim/scenario/controls.hpp"
#include "sim/scheduling/sequence.hpp"

namespace moesim {

// Lets a token reuse the route of a recent one that is like it. Each conversation has a cache.
class RouteCache {
 public:
  RouteCache(const RouteCacheSettings& settings, int vocabulary, Seed seed);

  // Fills in the sequence's origins.
  void look_up(Sequence& sequence);

  double hit_rate() const { return lookups_ > 0 ? hits_ / lookups_ : 0; }
  std::int64_t clears() const { return clears_; }

 private:
  struct Entry {
    std::uint32_t word = 0;
    std::uint64_t subject = 0;
    int domain = 0;
    RouteOrigin origin;
  };

  struct History {
    std::deque<Entry> recent;
    int tokens = 0;  // of the conversation so far
  };

  History& history_of(const Sequence& sequence);
  std::uint32_t draw_word(Rng& rng) const;

  RouteCacheSettings settings_;
  Seed seed_;
  std::vector<double> cumulative_;  // Zipf's law over the vocabulary
  std::map<std::int64_t, History> conversations_;
  History lone_;
  double lookups_ = 0;
  double hits_ = 0;
  std::int64_t clears_ = 0;
};

}  // namespace moesim
