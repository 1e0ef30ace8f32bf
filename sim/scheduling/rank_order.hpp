// Finds the least loaded of a large pool's ranks without visiting each of them.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace moesim {

class Scheduler;

namespace detail {

// A tournament tree over the ranks' loads. A rank reports that it has changed, and only such ranks
// are measured again, so a choice takes a time that grows with the logarithm of their number.
class RankOrder {
 public:
  using Load = std::pair<std::int64_t, std::int64_t>;
  // Of a rank's requests and their prompts alone, since no other change is reported.
  using Measure = Load (*)(const Scheduler&);

  // `ranks` must stay as it is for as long as least() is called.
  explicit RankOrder(std::span<Scheduler* const> ranks) : ranks_(ranks) {}
  RankOrder(const RankOrder&) = delete;
  RankOrder& operator=(const RankOrder&) = delete;

  // For when the list of ranks has changed.
  void reset(std::span<Scheduler* const> ranks);
  // Of the ranks with the least load, the first from `start` on, going round.
  std::size_t least(Measure measure, std::size_t start);

 private:
  void measure_all();
  void measure_again(std::size_t rank);

  std::span<Scheduler* const> ranks_;
  Measure measure_ = nullptr;
  std::vector<Load> tree_;  // node i is the lesser of 2i and 2i + 1; the second half are the ranks
  std::vector<std::uint32_t> changed_;
};

}  // namespace detail
}  // namespace moesim
